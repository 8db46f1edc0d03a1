"""Moves mail between the folders of a maildir, with the same three steps as `imap.mover`.

Each message moves by one rename, so a crash leaves neither two copies nor none. Messages are known
by the unique part of their names, since a mail client may rename them at any moment.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from kitcat_mail.store.durable import sync_directory
from kitcat_mail.store.files import MaildirFolder
from kitcat_mail.store.local import is_maildir
from kitcat_mail.store.maildir import Maildir, nested_directory, new_mail_locked, unique_part
from kitcat_mail.store.source import Entry

_PARTS = ("new", "cur")
# mbsync's number for a file within its folder. Met in another folder, it makes mbsync delete the
# original from the server and never upload the message.
_SYNC_UID = re.compile(r",U=\d+")


class Move(msgspec.Struct, frozen=True):
    """Paths and names are bytes, because they need not be text."""

    origin: bytes
    target: bytes
    names: list[bytes]

    def __len__(self) -> int:
        return len(self.names)


class Mover:
    """`root` is a Maildir++ tree, or a directory of maildirs as mbsync keeps. Raises OSError."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def plan(self, origin: MaildirFolder, entries: Sequence[Entry], target: str) -> Move | None:
        """Prepare a move, and make its folder if need be. None means that nothing is to move."""
        directory = self._create(target)
        names = {_identity(os.path.basename(entry.location)) for entry in entries}
        names -= _files(directory).keys()
        encoded = [os.fsencode(name) for name in sorted(names)]
        return Move(bytes(origin.path), bytes(directory), encoded) if names else None

    def carry_out(self, move: Move) -> None:
        _rename(move.origin, move.target, move.names, as_new=True)

    def undo(self, move: Move) -> int:
        """Move back the messages that are still where the move put them, and count them."""
        # In the inbox's new/, the daemon would take them for new mail, and might answer them.
        return _rename(move.target, move.origin, move.names, as_new=False)

    def _create(self, folder: str) -> Path:
        if is_maildir(self._root):
            return Maildir(self._root).create(folder)
        return Maildir(nested_directory(self._root, folder)).create(None)


def _rename(origin_path: bytes, target_path: bytes, names: list[bytes], as_new: bool) -> int:
    origin, target = Path(os.fsdecode(origin_path)), Path(os.fsdecode(target_path))
    if not origin.is_dir():
        return 0
    Maildir(origin).create(None)
    Maildir(target).create(None)
    moved = 0
    with new_mail_locked(origin):
        files, taken = _files(origin), _files(target)
        for name in {_identity(os.fsdecode(name)) for name in names} & files.keys() - taken.keys():
            file = files[name]
            place = _SYNC_UID.sub("", file)
            if not as_new and place.startswith("new/"):
                place = f"cur/{name}:{file.partition(':')[2] or '2,'}"
            with suppress(FileNotFoundError):  # a person was quicker
                os.rename(f"{origin}/{file}", f"{target}/{place}")
                moved += 1
    for directory in (target, origin):
        for part in _PARTS:
            sync_directory(directory / part)
    return moved


def _identity(file_name: str) -> str:
    return _SYNC_UID.sub("", unique_part(file_name))


def _files(folder: Path) -> dict[str, str]:
    """Each message's place in the folder, such as "cur/NAME:2,S", by its identity."""
    parts = [part for part in _PARTS if (folder / part).is_dir()]
    return {_identity(n): f"{part}/{n}" for part in parts for n in os.listdir(folder / part)}
