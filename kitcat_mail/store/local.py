"""Find the folders in a directory or file of mail, whichever program wrote it.

One walk recognises each thing as it meets it, so layouts may be mixed:

    cur/ and new/                    a maildir; `.Parent.Child` beside them is Maildir++
    NAME.mbox, or NAME and NAME.msf  an mbox file; NAME.sbd/ holds Thunderbird's subfolders
    NAME.mbox/                       Apple Mail: an exported `mbox`, or .emlx files below it
    NAME/*.eml, *.txt                a message in each file
    an mbox with X-Gmail-Labels      Gmail Takeout: a folder for each label

Files that hold no mail (indexes, filters, pictures) are passed over.
"""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from kitcat_mail.errors import KitcatError
from kitcat_mail.message import parse
from kitcat_mail.names import shown_name
from kitcat_mail.store import mbox, takeout
from kitcat_mail.store.files import FileFolder, MaildirFolder
from kitcat_mail.store.maildir import folder_name
from kitcat_mail.store.roles import Role, role_of
from kitcat_mail.store.source import Folder

_INBOX = "INBOX"
_MAILDIR_PARTS = {"cur", "new", "tmp"}
_MESSAGE_SUFFIXES = {".eml", ".emlx"}
_MBOX_SUFFIXES = {".mbox", ".mbx"}
# Apple Mail and Thunderbird add these to the name of a folder's directory.
_APPLE_SUFFIXES = {".mbox", ".imapmbox"}
_DIRECTORY_SUFFIXES = {*_APPLE_SUFFIXES, ".sbd"}
_PACKED_SUFFIXES = {".gz", ".tgz", ".bz2", ".xz", ".zst", ".zip", ".7z", ".pst", ".ost", ".olm"}
_NOT_MAIL_DIRECTORY = re.compile(
    r"\..*|__MACOSX|lost\+found|.*\.mozmsgs|courierimap.*|fts-flatcurve"
)
_SNIFF = 1 << 14


class LocalSource:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise KitcatError(f"{path}: no such file or directory")
        self.path = path.resolve()
        self.name = _as_text(self.path)

    def folders(self) -> list[Folder]:
        found = find_folders(self.path)
        _assign_roles(found)
        alone = sum(isinstance(folder, mbox.MboxFolder) for folder in found) == 1
        return [label for folder in found for label in _label_folders(folder, alone)]

    def close(self) -> None:
        pass


def find_folders(path: Path) -> list[Folder]:
    """The folders at or below `path`, as they are stored, in a stable order, without roles."""
    if not path.is_dir():
        if not (path.is_file() and holds_many(path, _start_of(path))):  # a pipe reads only once
            raise KitcatError(f"{path} is not an mbox file; give the directory of your folders")
        return [_mbox_folder(path, ())]
    named = (_shown(path.stem),) if path.suffix.lower() in _APPLE_SUFFIXES else ()
    found = list(_walk(path, named, frozenset()))
    if len(found) == 1 and isinstance(found[0], FileFolder) and found[0].name == _INBOX:
        found[0].name = _shown(path.name)  # one folder among several sources
    return found


def holds_many(path: Path, start: bytes) -> bool:
    """Whether a file that begins so is an mbox. Raises KitcatError for mail that we cannot read."""
    suffix = path.suffix.lower()
    if suffix in _MESSAGE_SUFFIXES:
        return False  # even if its body has a line like a separator
    if mbox.is_mbox(start, path):
        return not _is_one_message(path)
    if suffix in _PACKED_SUFFIXES:
        raise KitcatError(f"{path} cannot be read: unpack it, or export it as mbox or .eml")
    if _is_named_as_mbox(path) and start.strip():
        raise KitcatError(f'{path} is not an mbox: it must begin with a "From " line, in ASCII')
    return _is_named_as_mbox(path)


def _walk(directory: Path, parents: tuple[str, ...], above: frozenset[Path]) -> Iterator[Folder]:
    real = directory.resolve()
    if real in above:
        return  # a symbolic link back up the tree
    with os.scandir(directory) as listing:
        children = sorted(listing, key=_natural_order)
    directories = [directory / child.name for child in children if child.is_dir()]
    dotted = {
        child: folder_name(_as_text(child.name))
        for child in directories
        if child.name.startswith(".") and is_maildir(child)
    }
    name = "/".join(parents) or _INBOX

    if is_maildir(directory):
        # Below the source, only folders such as .Sent tell an account from a folder with children.
        is_account = any(map(role_of, dotted.values()))
        yield MaildirFolder("/".join((*parents, _INBOX)) if is_account else name, None, directory)
        directories = [child for child in directories if child.name not in _MAILDIR_PARTS]
    elif directory.suffix.lower() in _APPLE_SUFFIXES and (directory / "mbox").is_file():
        yield mbox.MboxFolder(name, None, directory / "mbox")
    else:
        files = [directory / c.name for c in children if c.is_file() and c.name[0] != "."]
        found = list(_folders_of_files(files, parents))
        yield from found
        if parents and not found and not directories:
            yield FileFolder(name, None, [])  # so that a person hears that it is empty

    for child in directories:
        if child in dotted:
            yield from _walk(child, (*parents, dotted[child]), above | {real})
        elif _is_apple_store(child):
            yield FileFolder(name, None, sorted(child.rglob("*.emlx"), key=_natural_order))
        elif not _NOT_MAIL_DIRECTORY.fullmatch(child.name):
            part = child.stem if child.suffix.lower() in _DIRECTORY_SUFFIXES else child.name
            yield from _walk(child, (*parents, _shown(part)), above | {real})


def _folders_of_files(files: list[Path], parents: tuple[str, ...]) -> Iterator[Folder]:
    messages = []
    for path in files:
        suffix = path.suffix.lower()
        if suffix in _MESSAGE_SUFFIXES:
            messages.append(path)
        elif suffix in _PACKED_SUFFIXES:
            continue  # often the very archive that the rest was unpacked from
        elif holds_many(path, start := _start_of(path)):
            yield _mbox_folder(path, parents)
        elif suffix == ".txt" or parse(start).headers:
            messages.append(path)
    if messages:
        yield FileFolder("/".join(parents) or _INBOX, None, messages)


def _mbox_folder(path: Path, parents: tuple[str, ...]) -> Folder:
    own = path.stem if path.suffix.lower() in (*_MBOX_SUFFIXES, ".txt") else path.name
    return mbox.MboxFolder("/".join((*parents, _shown(own))), None, path)


def _assign_roles(folders: list[Folder]) -> None:
    """An account is the outermost directory with an inbox, and has its own Sent and Trash."""
    names = [folder.name.removesuffix("/mbox") for folder in folders]  # as `readpst -r` writes them
    accounts = set()
    for folder, name in zip(folders, names, strict=True):
        parent, slash, own = name.rpartition("/")
        stray_files = isinstance(folder, FileFolder) and folder.name == _INBOX
        if role_of(own) is Role.INBOX and not stray_files:
            accounts.add(parent + slash)
    for folder, name in zip(folders, names, strict=True):
        account = min(filter(name.startswith, accounts), key=len, default="")
        folder.role = role_of(name.removeprefix(account))


def _label_folders(folder: Folder, alone: bool) -> list[Folder]:
    """The labels of a Takeout export, or else just the folder.

    Mail that was imported and sorted afresh still has its labels, which then mean nothing.
    """
    if isinstance(folder, mbox.MboxFolder) and not _has_thunderbird_index(folder.path):
        start = _start_of(folder.path)
        if takeout.written_by_gmail(start) or (alone and takeout.has_labels(start)):
            return [*takeout.label_folders(folder.path)]
    return [folder]


def is_maildir(directory: Path) -> bool:
    if (directory / "cur").is_dir():
        return True
    # Archives and git drop empty directories; but "new" may also be one folder among many.
    return (directory / "new").is_dir() and all(
        child.name in _MAILDIR_PARTS or child.name.startswith(".")
        for child in directory.iterdir()
        if child.is_dir()
    )


def _is_apple_store(directory: Path) -> bool:
    """Whether this is where Apple Mail keeps the messages of the NAME.mbox above it."""
    return directory.parent.suffix in _APPLE_SUFFIXES and (
        directory.name == "Messages" or (directory / "Data").is_dir()
    )


def _has_thunderbird_index(path: Path) -> bool:
    return os.path.exists(f"{path}.msf")


def _is_named_as_mbox(path: Path) -> bool:
    return path.suffix.lower() in _MBOX_SUFFIXES or _has_thunderbird_index(path)


def _is_one_message(path: Path) -> bool:
    """Whether a file that begins like an mbox is one saved message, as 17 or note.txt may be."""
    if _is_named_as_mbox(path) or not (path.name[0].isdigit() or path.suffix.lower() == ".txt"):
        return False
    with path.open("rb") as file:
        return len(list(islice(mbox.scan(file), 2))) == 1


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_SNIFF)


def _shown(name: str) -> str:
    return shown_name(_as_text(name))


def _as_text(name: str | Path) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _natural_order(path: Path | os.DirEntry[str]) -> list[str]:
    """2.eml before 10.eml."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name]
