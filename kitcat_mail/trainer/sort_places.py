"""The maildir or IMAP account that `sort` works in, and the record of its sorts for undoing."""

import fcntl
import os
from collections.abc import Iterator, Sized
from contextlib import closing, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from kitcat_mail.config import Mailbox
from kitcat_mail.errors import KitcatError, suggest
from kitcat_mail.names import plain_name
from kitcat_mail.store import maildir_mover
from kitcat_mail.store.files import MaildirFolder
from kitcat_mail.store.imap import mover as imap_mover
from kitcat_mail.store.imap import notes
from kitcat_mail.store.imap.source import Account, ImapFolder
from kitcat_mail.store.local import LocalSource, is_maildir
from kitcat_mail.store.maildir import folder_name
from kitcat_mail.store.source import Folder, Source
from kitcat_mail.store.sources import open_source

MoveT = TypeVar("MoveT")

SORTS_KEPT = 20


class _Sort(msgspec.Struct, Generic[MoveT]):
    time: float
    moves: list[MoveT]


@dataclass
class Place:
    source: Source
    mover: Any
    """A maildir's or an account's. Each takes only its own kind of folder and of move."""
    _kind: type[_Sort[Any]]
    _records: Path
    _named: str | None
    """The folder that the path itself named, if it did."""

    def folder(self, name: str | None) -> Folder:
        """The folder of this name, or by default the one that holds unsorted mail."""
        name = name or self._named
        if name is None and isinstance(self.source, Account):
            return self.source.inbox()
        folders = [
            folder
            for folder in self.source.folders()
            if isinstance(folder, MaildirFolder | ImapFolder)
        ]
        name = name or "INBOX"
        for spelling in (str, plain_name):
            for folder in folders:
                if spelling(folder.name) == spelling(name):
                    return folder
        hint = suggest(name, [folder.name for folder in folders])
        raise KitcatError(f"{self.source.name} has no folder '{name}' ({hint})")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other sort of this place, and settle one that was cut short."""
        self._records.mkdir(0o700, parents=True, exist_ok=True)
        with (self._records / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if isinstance(self.mover, imap_mover.Mover):
                self.mover.recover()
            yield

    def remember(self, when: float, moves: list[Sized]) -> None:
        notes.write(self._records / f"{when:020.6f}.sort", _Sort(when, moves))
        for old in self._sorts()[:-SORTS_KEPT]:
            old.unlink()

    def recall(self) -> tuple[float, list[Sized]]:
        """The time and the moves of the latest sort that has not been undone."""
        sorts = self._sorts()
        if not (sorts and (latest := notes.read(sorts[-1], self._kind))):
            raise KitcatError(f"there is no sort of {self.source.name} to undo")
        return latest.time, latest.moves

    def forget(self) -> None:
        self._sorts()[-1].unlink()

    def _sorts(self) -> list[Path]:
        return sorted(self._records.glob("*.sort"))


@contextmanager
def open_place(spec: str, mailbox: Mailbox, state: Path) -> Iterator[Place]:
    source, named = open_source(spec, mailbox.imap), None
    if isinstance(source, LocalSource):
        path = source.path
        is_one_folder = is_maildir(path) and not any(path.glob(".*/cur"))
        if is_one_folder and _holds_maildirs(path.parent):  # mail goes to its neighbours
            source, named = LocalSource(path.parent), folder_name(path.name)
        elif not _holds_maildirs(path):
            raise KitcatError(f"{path} is not a maildir: sort moves mail only there or over IMAP")
    records = state / "sorts" / sha256(os.fsencode(source.name)).hexdigest()[:16]
    with closing(source):
        if isinstance(source, Account):
            mover = imap_mover.Mover(source, records / "moving")
            yield Place(source, mover, _Sort[imap_mover.Move], records, named)
        else:
            local = maildir_mover.Mover(Path(source.name))
            yield Place(source, local, _Sort[maildir_mover.Move], records, named)


def _holds_maildirs(path: Path) -> bool:
    return any(is_maildir(path / inbox) for inbox in ("", "INBOX", "Inbox", "inbox"))
