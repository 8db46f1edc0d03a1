"""Maildir++: folder names, and writes that survive a power cut.

A folder is named as a category is, with "/" for nesting; None is the inbox. When `add`
returns, the message is on disk. A failure raises OSError and leaves no part of a message where a
reader would look.
"""

import fcntl
import os
import re
import socket
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import getrandbits

from kitcat_mail.names import decoded_name
from kitcat_mail.store.durable import sync_directory

_HOST = socket.gethostname().replace("/", r"\057").replace(":", r"\072")
# Dovecot's listescape plugin spells a dot, a backslash and a leading tilde so.
_ESCAPED = re.compile(r"\\(2e|5c|7e)")
_NEEDS_ESCAPE = re.compile(r"\\(?=2e|5c|7e)|^~")
_LEVEL = re.compile(r"[^./]+")
_OUR_MARK = ".kitcat."
_SUBSCRIPTIONS_V2 = b"V\t2\n"


def directory_name(folder: str | None) -> str:
    """The directory that holds a folder: ".Parent.Child" in modified UTF-7, or "" for the inbox.

    Maildir++ cannot tell a dot in a name from nesting, so "a.b" and "a/b" share a directory.
    """
    if not folder or folder.upper() == "INBOX":
        return ""
    if not folder.isascii() or "&" in folder:
        from imapclient import imap_utf7  # slow to import, and seldom needed

        folder = imap_utf7.encode(folder).decode("ascii")  # RFC 3501 section 5.1.3
    escaped = _NEEDS_ESCAPE.sub(lambda match: f"\\{ord(match[0]):02x}", folder)
    # With no slash and no empty level, a name cannot reach outside the maildir.
    return "".join(f".{level}" for level in _LEVEL.findall(escaped))


def folder_name(directory: str) -> str:
    """The folder that a Maildir++ directory such as ".Entw&APw-rfe.2024" holds."""
    name = directory.removeprefix(".").replace(".", "/")
    return decoded_name(_ESCAPED.sub(lambda match: chr(int(match[1], 16)), name))


def nested_directory(root: Path, folder: str) -> Path:
    """Where a folder is, or would be, if each level of its name is a directory."""
    path = root
    for level in filter(lambda level: level.strip("."), folder.split("/")):
        parent, path = path, path / level
        if not os.path.isdir(path):
            # Below the top, mbsync's `SubFolders Legacy` puts a dot in front.
            names = {level, level if parent == root else f".{level}"}
            alike = (child for child in parent.glob("*") if decoded_name(child.name) in names)
            path = min(filter(Path.is_dir, alike), default=path)
    return path


def unique_part(file_name: str) -> str:
    """The part of a message's file name that stays the same when a reader sets flags."""
    return file_name.partition(":")[0]


def new_file_name(arrived: float, identity: str) -> str:
    """A file name for a message that we write. `identity` must be unique to the delivery."""
    seconds, microseconds = divmod(int(arrived * 1e6), 1_000_000)
    return f"{seconds}.M{microseconds:06}R{identity}{_OUR_MARK}{_HOST}"


def written_by_us(file_name: str) -> bool:
    return _OUR_MARK in file_name


@contextmanager
def new_mail_locked(folder: Path) -> Iterator[int]:
    """Daemons and `sort` take turns at a folder's new/. Gives the directory's descriptor."""
    descriptor = os.open(folder / "new", os.O_RDONLY | os.O_DIRECTORY)
    try:
        with suppress(OSError):  # NFS cannot lock a directory
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


class Maildir:
    """One Maildir++ tree. Threads and processes may share it; folders are made on first use."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._known: dict[str | None, str] = {}

    def path(self, folder: str | None) -> Path:
        """The directory that holds, or would hold, a folder's cur, new and tmp."""
        usual = self.root / directory_name(folder)
        if not folder or usual == self.root or os.path.isdir(usual):
            return usual
        # Other programs spell names in other ways, and a second directory would split the mail.
        plain = nested_directory(self.root, folder)
        if os.path.isdir(plain / "cur"):
            return plain
        levels = _LEVEL.findall(unicodedata.normalize("NFC", folder))
        dotted = filter(Path.is_dir, self.root.glob(".*"))
        alike = (path for path in dotted if _LEVEL.findall(folder_name(path.name)) == levels)
        return min(alike, default=usual)

    def create(self, folder: str | None) -> Path:
        """Make a folder unless it exists, and subscribe to it so that mail clients show it."""
        path = self.path(folder)
        if path != self.root:
            self.create(None)
        is_new = not path.is_dir()
        path.mkdir(0o700, parents=True, exist_ok=True)
        for part in ("cur", "new", "tmp"):
            (path / part).mkdir(0o700, exist_ok=True)
        if is_new and path != self.root:
            (path / "maildirfolder").touch(0o600)
            self._subscribe(path.name[1:])
        # Also when it exists: whoever made it a moment ago may not have synced it yet.
        sync_directory(path)
        if is_new or path != self.root:
            sync_directory(path.parent)
        return path

    def add(
        self, folder: str | None, content: bytes, name: str | None = None, arrived: float = 0.0
    ) -> str:
        """Deliver a message and return its path. Readers show `arrived` as the time it came.

        An unread message of the same name is taken for the same message, and stays as it is.
        """
        name = name or new_file_name(time.time(), f"{getrandbits(64):016x}")
        if directory := self._known.get(folder):
            with suppress(FileNotFoundError):  # Somebody has deleted or renamed the folder.
                return _write(directory, name, content, arrived)
        directory = self._known[folder] = str(self.create(folder))
        return _write(directory, name, content, arrived)

    def _subscribe(self, name: str) -> None:
        with open(self.root / "subscriptions", "a+b") as file:
            file.seek(0)
            listed = file.read()
            # Dovecot's second format separates the levels of a name with tabs.
            separator = "\t" if listed.startswith(_SUBSCRIPTIONS_V2) else "."
            line = os.fsencode(name.replace(".", separator))
            if line not in listed.splitlines():
                unfinished = listed and not listed.endswith(b"\n")
                file.write((b"\n" if unfinished else b"") + line + b"\n")


def _write(directory: str, name: str, content: bytes, arrived: float) -> str:
    # Plain strings and descriptors: pathlib and file objects would double the cost of a delivery.
    draft = f"{directory}/tmp/{getrandbits(64):016x}{_OUR_MARK}{_HOST}"
    final = f"{directory}/new/{name}"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        unwritten = memoryview(content)
        while unwritten:
            unwritten = unwritten[os.write(descriptor, unwritten) :]
        if arrived:
            os.utime(descriptor, (arrived, arrived))
        os.fsync(descriptor)
        with suppress(FileExistsError):
            os.link(draft, final)  # Unlike rename, link never overwrites.
    finally:
        os.close(descriptor)
        os.unlink(draft)
    sync_directory(f"{directory}/new")
    return final
