"""Which folders are learned from, and as what category."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from kitcat_mail.names import fold_name, plain_name
from kitcat_mail.rules import check_category
from kitcat_mail.store.roles import Role
from kitcat_mail.store.source import Folder

_WHY_NOT_A_TOPIC = {
    Role.INBOX: "mail that is not sorted yet",
    Role.SENT: "your own mail",
    Role.DRAFTS: "unsent mail",
    Role.TRASH: "deleted mail",
    Role.JUNK: "junk mail",
    Role.ARCHIVE: "an archive of every topic",
    Role.ALL: "a view of all mail",
    Role.FLAGGED: "a flag, not a topic",
}


@dataclass(frozen=True)
class Selection:
    """Folder names, in which `*` stands for any text and letter case does not matter."""

    unfiled: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    categories: Mapping[str, str] = field(default_factory=dict)
    """By folder, the categories that a route files under another name."""

    def reason_to_skip(self, folder: Folder) -> str | None:
        if _matches(folder.name, self.unfiled):
            return None
        if _matches(folder.name, self.include):
            return _naming_problem(folder.name)
        if _matches(folder.name, [*self.exclude, *(f"{name}/*" for name in self.exclude)]):
            return "excluded"
        return _WHY_NOT_A_TOPIC[folder.role] if folder.role else _naming_problem(folder.name)

    def labels(self, folder: Folder, all_folders: Iterable[str]) -> frozenset[str]:
        """The labels that a folder which is not skipped gives its mail."""
        if _matches(folder.name, self.unfiled):
            return frozenset()
        for home, category in self.categories.items():
            if _is(folder.name, home):
                # A route for `billing` means the category of a folder `Billing`, and no rival.
                alike = (name for name in all_folders if fold_name(name) == fold_name(category))
                return frozenset([check_category(next(alike, category))])
        return frozenset([check_category(folder.name)])


def names_any(pattern: str, folders: Iterable[str]) -> bool:
    return any(_matches(name, [pattern]) for name in folders)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(plain_name(name), plain_name(p).replace("[", "[[]")) for p in patterns)


def _is(name: str, other: str) -> bool:
    return plain_name(name) == plain_name(other)


def _naming_problem(name: str) -> str | None:
    try:
        check_category(name)
    except ValueError as error:
        return str(error)
    return None
