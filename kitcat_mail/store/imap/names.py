"""The server's names for folders, and ours. No I/O.

We write `Finance/Entwürfe` whatever the server's separator, namespace prefix and encoding, so an
account has the same categories as its mail would have on disk.
"""

from collections.abc import Iterable
from typing import NamedTuple

from imapclient import imap_utf7

from kitcat_mail.names import decoded_name, fold_name, plain_name
from kitcat_mail.store.roles import Role, role_of

INBOX = "INBOX"

_SPECIAL_USES = {  # RFC 6154 section 2, and RFC 8457
    rb"\all": Role.ALL,
    rb"\archive": Role.ARCHIVE,
    rb"\drafts": Role.DRAFTS,
    rb"\flagged": Role.FLAGGED,
    rb"\important": Role.FLAGGED,
    rb"\junk": Role.JUNK,
    rb"\sent": Role.SENT,
    rb"\trash": Role.TRASH,
}
_HOLD_NO_MAIL = {rb"\noselect", rb"\nonexistent"}
# "Trash/Taxes" is deleted mail, while "Archive/Taxes" is about taxes.
_INHERITED = {Role.DRAFTS, Role.JUNK, Role.SENT, Role.TRASH}

Listing = tuple[tuple[bytes, ...], bytes | None, bytes | str]
"""A line of LIST: attributes, separator and path."""
Namespace = tuple[bytes, str | None]
"""A prefix and its separator (RFC 2342)."""


class Named(NamedTuple):
    name: str
    role: Role | None
    path: bytes


class Names:
    """The folders below `home`, which is the namespace that holds the account's own mail."""

    def __init__(
        self, listings: Iterable[Listing], home: Namespace, foreign: Iterable[Namespace]
    ) -> None:
        self._prefix, self._separator = home[0], home[1] or ""
        others = [prefix for prefix, _ in foreign]
        found = []
        for attributes, separator, listed in listings:
            path = listed.encode() if isinstance(listed, str) else listed
            flags = {attribute.lower() for attribute in attributes}
            if not flags & _HOLD_NO_MAIL and _is_own(path, self._prefix, others):
                name = _name(path.removeprefix(self._prefix), separator)
                uses = (role for flag, role in _SPECIAL_USES.items() if flag in flags)
                found.append(Named(name, next(uses, None), path))
        declared = {f"{each.name}/": each.role for each in found if each.role in _INHERITED}
        self.folders = [_with_role(folder, declared) for folder in sorted(found, key=_order)]
        # What the server declares comes before what another client has left behind.
        bins = (each.name for each in (*found, *self.folders) if each.role is Role.TRASH)
        self.trash = next(bins, "Trash")

    def find(self, name: str) -> Named | None:
        """The folder of this name, or else one that differs only as people's spellings do."""
        for spelling in (str, fold_name, plain_name):
            wanted = spelling(name)
            for folder in self.folders:
                if spelling(folder.name) == wanted:
                    return folder
        as_listed = imap_utf7.encode(name)
        return next((folder for folder in self.folders if folder.path == as_listed), None)

    def paths_for(self, name: str) -> list[bytes]:
        """The paths that a new folder could have, best first.

        Maildir++ has no way to store a dot, so a server may refuse one even though it shows
        nesting with a slash. The dot then becomes nesting, as it does on disk.
        """
        separator = self._separator or "/"
        # An empty level is refused, or at the end asks for a folder that holds no mail.
        spellings = (name.replace(separator, "/"), name.replace(".", "/"))
        paths = (separator.join(filter(None, spelling.split("/"))) for spelling in spellings)
        return [self._prefix + imap_utf7.encode(path) for path in dict.fromkeys(paths)]


def _is_own(path: bytes, home: bytes, others: list[bytes]) -> bool:
    """The longest prefix decides, since the empty one may be ours or the shared folders'."""
    prefix = max(filter(path.startswith, [home, *others]), key=len, default=home)
    return prefix == home or path.upper() == b"INBOX"


def _name(path: bytes, separator: bytes | None) -> str:
    if path.upper() == b"INBOX":  # RFC 3501 section 5.1
        return INBOX
    name = decoded_name(path.decode(errors="replace"))
    return name.replace((separator or b"/").decode(), "/")


def _with_role(folder: Named, declared: dict[str, Role]) -> Named:
    inherited = (role for parent, role in declared.items() if folder.name.startswith(parent))
    return folder._replace(role=folder.role or next(inherited, None) or role_of(folder.name))


def _order(folder: Named) -> tuple[bool, str]:
    return folder.name != INBOX, folder.name
