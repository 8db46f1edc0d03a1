"""Open whatever a person names as mail. The kind is recognised, never asked for."""

from collections.abc import Iterator
from pathlib import Path

from kitcat_mail.config.imap import Imap
from kitcat_mail.config.training import IMAP_SCHEMES
from kitcat_mail.errors import KitcatError
from kitcat_mail.store.files import MaildirFolder, read_file
from kitcat_mail.store.local import LocalSource, find_folders, holds_many
from kitcat_mail.store.mbox import split_stream
from kitcat_mail.store.source import Source

_OUTLOOK = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # how a .msg file begins


def open_source(spec: str | Path, imap: Imap | None = None) -> Source:
    """A path, a `maildir:` path, or the URL of an account that `imap` has the settings for."""
    place = str(spec)
    if place.lower().startswith(IMAP_SCHEMES):
        from kitcat_mail.store.imap.source import open_account  # local mail needs no TLS

        return open_account(place, imap)
    path = place.removeprefix("maildir:")
    # An empty path would mean the current directory, and a URL may hold a password.
    if not path or ("://" in path and not Path(path).exists()):
        raise KitcatError("a source is a path, or an account as in imaps://USER@HOST")
    return LocalSource(Path(path))


def read_messages(path: Path) -> Iterator[bytes]:
    """Every message in a file, an mbox or a directory of any kind, in the order stored."""
    if path.is_dir():
        yield from _read_directory(path)
        return
    with path.open("rb") as file:
        if file.peek().startswith(_OUTLOOK):
            raise KitcatError(f"{path} cannot be read: export it as .eml")
        if not path.is_file() or holds_many(path, file.peek()):
            yield from split_stream(file, path)
        else:
            yield read_file(path)


def _read_directory(path: Path) -> Iterator[bytes]:
    real = path.resolve()
    if real.name in ("cur", "new") and (real.parent / "cur").is_dir():
        maildir = MaildirFolder(real.name, None, real.parent)
        entries = [entry for entry in maildir.entries() if Path(entry.location).parent == real]
        yield from (raw for _, raw in maildir.read(entries))
        return
    for folder in find_folders(path):
        yield from (raw for _, raw in folder.read(folder.entries()))
