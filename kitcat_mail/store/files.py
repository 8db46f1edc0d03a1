"""Read folders that keep each message in a file: maildirs, .eml and .txt files, Apple Mail.

A mail client may move or delete a file at any moment. One that has left its folder
since the listing is skipped; one that cannot be read raises OSError or KitcatError.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kitcat_mail.store.mbox import saved_message
from kitcat_mail.store.packed import unpack
from kitcat_mail.store.source import Entry, Folder, file_version

_MAILDIR_FLAGS = re.compile(r"[:;!]2,([A-Za-z]*)$")  # Windows forbids the usual colon


@dataclass
class MaildirFolder(Folder):
    path: Path

    def entries(self) -> list[Entry]:
        # new/ comes first, so that a message moving to cur/ meanwhile is met at least once.
        found = {}
        for file in (*_files(self.path / "new"), *_files(self.path / "cur")):
            info = _MAILDIR_FLAGS.search(file.name)
            unique, flags = (file.name[: info.start()], info[1]) if info else (file.name, "")
            if "T" not in flags:
                with suppress(FileNotFoundError):
                    status = file.stat()
                    # All of these survive a move, so moved mail is not read again.
                    key = f"{unique!a}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
                    seen, answered = "S" in flags, "R" in flags
                    found[unique] = Entry(key, file.path, seen, answered, status.st_mtime)
        return [found[unique] for unique in sorted(found)]

    def read(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, bytes]]:
        renamed: dict[str, str] | None = None
        for entry in entries:
            location = entry.location if renamed is None else renamed.get(entry.key)
            if location is None:
                continue
            try:
                yield entry, _read_bytes(location)
            except FileNotFoundError:
                # Reading or flagging a message renames its file.
                renamed = {now.key: now.location for now in self.entries()}
                with suppress(KeyError, FileNotFoundError):
                    yield entry, _read_bytes(renamed[entry.key])


@dataclass
class FileFolder(Folder):
    paths: list[Path]

    def entries(self) -> list[Entry]:
        found = []
        for path in self.paths:
            with suppress(FileNotFoundError):
                status = path.stat()
                found.append(Entry(file_version(path, status), str(path), arrived=status.st_mtime))
        return found

    def read(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, bytes]]:
        for entry in entries:
            with suppress(FileNotFoundError):
                yield entry, read_file(Path(entry.location))


def read_file(path: Path) -> bytes:
    """The one message in a file, however it was saved."""
    data = _read_bytes(path)
    if path.suffix.lower() == ".emlx":
        # Apple Mail: a line with the message's length, the message, then a property list.
        length, _, rest = data.partition(b"\n")
        return rest[: int(length)] if length.strip().isdigit() and len(length) < 20 else data
    return saved_message(data)


def _files(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as listing:
            return [file for file in listing if file.is_file() and not file.name.startswith(".")]
    except FileNotFoundError:
        return []  # archives and git leave out empty directories


def _read_bytes(path: Path | str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return unpack(file.readall(), path)
