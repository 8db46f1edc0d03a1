"""The journal's SQLite file: its format, its upgrades and its connections.

Any number of processes and threads may share the file. Readers never wait. A writer waits for
`patience` seconds at most. Whatever goes wrong is raised as JournalError, and the next call
starts afresh, so a journal that was locked, full or missing comes back without a restart.

Commits survive a killed process. A power cut may undo the last few, but leaves the file whole.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from kitcat_mail.errors import KitcatError

BATCH = 2000
"""The most rows that one transaction changes in bulk."""

# Step n takes format n to format n + 1. Released steps never change: add one.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE decisions (
            id INTEGER PRIMARY KEY, message INTEGER, topic INTEGER, identity INTEGER,
            time REAL NOT NULL, mailbox TEXT NOT NULL, category TEXT, folder TEXT,
            confidence REAL NOT NULL, already_read INTEGER NOT NULL, entry BLOB NOT NULL)""",
        "CREATE INDEX decisions_by_message ON decisions (message)",
        "CREATE INDEX decisions_by_topic ON decisions (topic) WHERE topic IS NOT NULL",
        "CREATE INDEX decisions_by_time ON decisions (time)",
        "CREATE TABLE actions (key BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID",
        "CREATE INDEX actions_by_time ON actions (time)",
        """CREATE TABLE replies (
            id INTEGER PRIMARY KEY, key BLOB NOT NULL, time REAL NOT NULL,
            expires REAL NOT NULL)""",
        "CREATE INDEX replies_by_key ON replies (key)",
        "CREATE INDEX replies_by_time ON replies (time)",
        """CREATE TABLE homes (
            mailbox TEXT NOT NULL, key INTEGER NOT NULL, category TEXT, confidence REAL NOT NULL,
            time REAL NOT NULL, by_person INTEGER NOT NULL,
            PRIMARY KEY (mailbox, key)) WITHOUT ROWID""",
        """CREATE TABLE filings (
            mailbox TEXT NOT NULL, key INTEGER NOT NULL, folder TEXT, confidence REAL NOT NULL,
            time REAL NOT NULL, already_read INTEGER NOT NULL,
            PRIMARY KEY (mailbox, key)) WITHOUT ROWID""",
    ),
)


class JournalError(KitcatError):
    """The journal cannot be read or written just now."""


class _Open(Struct):
    connection: sqlite3.Connection
    inode: int | None
    checked: float


class Database:
    """Has as many connections as threads have needed at once. Create it after any fork."""

    def __init__(self, path: Path, patience: float) -> None:
        self.path = path
        self._patience = patience
        self._idle: list[_Open] = []

    def read(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        """Reading never makes the file, which a command run as root would then own."""
        try:
            if not (self._idle or self.path.exists()):
                return []
        except OSError as error:
            raise self._failure(error) from error
        with self._borrowed(trust_seconds=1) as connection:
            return connection.execute(query, values).fetchall()

    def open(self) -> None:
        with self._borrowed():
            pass

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the write lock from the start, so that what is read inside stays true."""
        with self._borrowed() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def put(self, table: str, mailbox: str, rows: Mapping[int, tuple[object, ...]]) -> None:
        """Add or replace rows of a table whose primary key is (mailbox, key)."""
        # A few at a time, so that the daemon never waits long for the lock.
        ordered = [(mailbox, key, *rows[key]) for key in sorted(rows)]
        for start in range(0, len(ordered), BATCH):
            places = ",".join("?" * len(ordered[0]))
            with self.transaction() as connection:
                batch = ordered[start : start + BATCH]
                connection.executemany(f"REPLACE INTO {table} VALUES ({places})", batch)

    def drop(self, table: str, mailbox: str, keys: Iterable[int]) -> None:
        ordered = [(mailbox, key) for key in sorted(keys)]
        for start in range(0, len(ordered), BATCH):
            with self.transaction() as connection:
                batch = ordered[start : start + BATCH]
                connection.executemany(f"DELETE FROM {table} WHERE mailbox = ? AND key = ?", batch)

    def mirror(self, table: str, mailbox: str, rows: Mapping[int, tuple[object, ...]]) -> None:
        """Make these the mailbox's only rows in such a table, writing just what differs."""
        found = self.read(f"SELECT * FROM {table} WHERE mailbox = ?", (mailbox,))
        old = {row[1]: row[2:] for row in found}
        self.put(table, mailbox, {key: row for key, row in rows.items() if old.get(key) != row})
        self.drop(table, mailbox, old.keys() - rows.keys())

    def close(self) -> None:
        """Close the connections that are not in use."""
        with suppress(IndexError):
            while True:
                self._idle.pop().connection.close()

    __del__ = close

    @contextmanager
    def _borrowed(self, trust_seconds: float = 0) -> Iterator[sqlite3.Connection]:
        opened = None
        try:
            opened = self._take(trust_seconds)
            yield opened.connection
        except (sqlite3.Error, OSError) as error:
            if opened:
                opened.connection.close()
            raise self._failure(error) from error
        self._idle.append(opened)

    def _failure(self, error: Exception) -> JournalError:
        self.close()
        return JournalError(f"cannot use the journal {self.path}: {error}")

    def _take(self, trust_seconds: float = 0) -> _Open:
        now = time.monotonic()
        try:
            opened = self._idle.pop()
        except IndexError:
            return _Open(self._open(), self._inode(), now)
        if now - opened.checked >= trust_seconds:
            # If somebody has moved or deleted the file, nobody else would see what we wrote to it.
            if opened.inode != self._inode():
                opened.connection.close()
                self.close()
                return self._take()
            opened.checked = now
        return opened

    def _inode(self) -> int | None:
        try:
            return os.stat(self.path).st_ino
        except FileNotFoundError:
            return None

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self.path, timeout=self._patience, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute("PRAGMA synchronous = NORMAL")
            if self._format(connection) < len(MIGRATIONS):
                self._upgrade(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _format(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise JournalError(
                f"the journal {self.path} has format {version}, and this kitcat-mail reads up to "
                f"format {len(MIGRATIONS)}: upgrade kitcat-mail, or move the file away"
            )
        return version

    def _upgrade(self, connection: sqlite3.Connection) -> None:
        # Workers start together, and SQLite does not wait for the lock that a change of mode needs.
        with self.path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.path.stat().st_size == 0:  # a deleted journal's connections may hold its index
                Path(f"{self.path}-shm").unlink(missing_ok=True)
            connection.execute("PRAGMA journal_mode = WAL")
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                for step in MIGRATIONS[self._format(connection) :]:
                    for statement in step:
                        connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
