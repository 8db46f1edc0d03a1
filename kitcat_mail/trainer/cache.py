"""Analysed mail, kept between trainings so that a retrain reads only what changed.

There is one SQLite file for each source and each rules folder, private to its owner since it
holds the words of mail. When it is damaged, locked or read-only, training carries on without it.
"""

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from kitcat_mail import __version__
from kitcat_mail.message import ANALYZER_VERSION
from kitcat_mail.rules import RuleFile
from kitcat_mail.store.journal import DAY
from kitcat_mail.store.source import Entry
from kitcat_mail.trainer.mail import Mail

T = TypeVar("T")

_VERSION = sha256(f"{__version__} {ANALYZER_VERSION}".encode()).hexdigest()[:6]
_UNUSED_LIFETIME = 30 * DAY
_PATIENCE = 30
_SETUP = """
    PRAGMA page_size = 16384;
    PRAGMA synchronous = OFF;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS items (shelf TEXT, key TEXT, value BLOB, UNIQUE (shelf, key));
"""

log = logging.getLogger(__name__)


class Cache:
    def __init__(self, directory: Path | None, name: str) -> None:
        """Open the cache of this name. With no directory, it keeps nothing."""
        self.mail: Shelf[Mail] = Shelf(self, "mail", Mail)
        """By the key of its entry."""
        self.listings: Shelf[list[Entry]] = Shelf(self, "listings", list[Entry])
        """By the version of their folder."""
        self.rules: Shelf[RuleFile] = Shelf(self, "rules", RuleFile)
        self.memos: Shelf[bytes] = Shelf(self, "memos", bytes)
        self._connection: sqlite3.Connection | None = None
        if directory is None:
            return
        self._path = directory / f"{_VERSION}{sha256(os.fsencode(name)).hexdigest()[:14]}.cache"
        with self._or_do_without():
            directory.mkdir(0o700, parents=True, exist_ok=True)
            self._path.touch(0o600)
            _drop_unused(directory)
            self._connection = sqlite3.connect(self._path, timeout=_PATIENCE)
            self._connection.executescript(_SETUP)

    def use(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        """Do the work in one transaction, or return None if the cache cannot be used."""
        if self._connection:
            with self._or_do_without(), self._connection as connection:
                return work(connection)
        return None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _or_do_without(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            self.close()
            log.warning("carrying on without the cache %s: %s", self._path, error)
        # In msgspec 0.19, damaged text is no DecodeError.
        except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError):
            self.close()
            self._path.unlink(missing_ok=True)  # damaged; the next training starts a new one


class Shelf(Generic[T]):
    """The cached values of one kind."""

    def __init__(self, cache: Cache, name: str, kind: type[T]) -> None:
        self._cache, self._name = cache, name
        self._decode = msgspec.msgpack.Decoder(kind).decode

    def load(self) -> dict[str, T]:
        def read(connection: sqlite3.Connection) -> dict[str, T]:
            rows = connection.execute("SELECT key, value FROM items WHERE shelf = ?", [self._name])
            return {key: self._decode(value) for key, value in rows}

        return self._cache.use(read) or {}

    def add(self, values: Mapping[str, T]) -> None:
        rows = ((self._name, key, msgspec.msgpack.encode(value)) for key, value in values.items())
        self._cache.use(lambda db: db.executemany("REPLACE INTO items VALUES (?, ?, ?)", rows))

    def remove(self, keys: Iterable[str]) -> None:
        query, rows = (
            "DELETE FROM items WHERE shelf = ? AND key = ?",
            [(self._name, k) for k in keys],
        )
        self._cache.use(lambda db: db.executemany(query, rows))


def _drop_unused(directory: Path) -> None:
    """Mail must not outlive its source here."""
    for path in directory.glob(f"{'[0-9a-f]' * 20}.cache"):
        outdated = not path.name.startswith(_VERSION)
        if outdated or path.stat().st_mtime < time.time() - _UNUSED_LIFETIME:
            path.unlink(missing_ok=True)
