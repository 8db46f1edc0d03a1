"""What we decided and what we did: the memory that daemon, trainer and commands share.

It holds Message-IDs and rules. Subjects, addresses and bodies are kept only as hashes. Every
method raises JournalError if the file is locked, full or damaged, and then has changed nothing.
Mail must not depend on it: a caller delivers without a record, or defers, but never bounces.
"""

import math
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from enum import Enum
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from kitcat_mail.message import Message
from kitcat_mail.message.headers import head_length
from kitcat_mail.store.database import BATCH, Database
from kitcat_mail.store.database import JournalError as JournalError

HOUR = 3600
DAY = 24 * HOUR
# A sender retries for at least 4-5 days (RFC 5321 section 4.5.4.1), so actions outlast that.
_ACTION_RETENTION = 7 * DAY
# Old rows go a few at a time, so that nobody waits long for the lock.
_PRUNE_INTERVAL = 0.5
_AUTHORS_HEADERS = ("from", "to", "cc", "date", "subject")


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One decision. Stored as JSON, so a field added later needs a default."""

    time: float
    mailbox: str
    message_id: str
    category: str | None  # None: unsure, so left in the inbox
    folder: str | None  # None: the inbox
    confidence: float
    best: str | None = None  # the top category, however unsure
    runner_up: tuple[str, float] | None = None
    by_thread: bool = False
    fingerprint: str = ""  # of the rules in force
    reasons: tuple[tuple[str, int, str], ...] = ()  # file, line and text of the top rules
    shadow: bool = False  # `folder` is where it would have gone
    topic: int | None = None  # these two come from threads.Links
    identity: int | None = None
    already_read: bool = False  # as mail that `sort` moves may be


class Filing(NamedTuple):
    """Where we ourselves put a message."""

    folder: str | None  # None: the inbox
    confidence: float
    time: float
    already_read: bool = False


class Claim(Enum):
    """The answer to whoever asks for the right to reply."""

    GRANTED = "granted"
    REPEAT = "this sender has had the reply"
    OVER_CAP = "the limit of 'replies: per_hour' is reached"


_encode = msgspec.json.Encoder(enc_hook=str).encode  # the configuration's names subclass str
_decode = msgspec.json.Decoder(Entry).decode


def short_key(*parts: str) -> int:
    """A 64-bit hash, which keeps an index small and the text out of the file."""
    return int.from_bytes(_digest(parts)[:8], signed=True)


def as_array(values: Iterable[int | str | None]) -> str:
    """For `json_each`, since a query takes only so many parameters."""
    return _encode(list(values)).decode()


def content_key(message: Message, raw: bytes) -> str:
    """What a retry shares with the first attempt, and no other message does.

    Relays add headers on the way, and senders reuse Message-IDs, so this is a hash of the author's
    headers and the body. Mail with no Message-ID has only its trace headers to tell it from an
    identical message sent an hour later, so there all of `raw`, as it was received, counts.
    """
    headers = (message.header(name) for name in _AUTHORS_HEADERS)
    digest = blake2b(_digest((message.message_id, *headers)), digest_size=16)
    digest.update(memoryview(raw)[head_length(raw) if message.message_id else 0 :])
    return digest.hexdigest()


def _digest(parts: Iterable[str]) -> bytes:
    return blake2b("\0".join(parts).encode(errors="surrogatepass"), digest_size=16).digest()


def _row(entry: Entry) -> tuple[object, ...]:
    """The columns say what really happened, which in shadow mode is nothing."""
    folder = None if entry.shadow else entry.folder
    return (
        short_key(entry.message_id) if entry.message_id else None,
        entry.topic if folder else None,
        None if entry.shadow else entry.identity,
        entry.time,
        entry.mailbox,
        entry.category if folder else None,
        folder,
        entry.confidence,
        entry.already_read,
        _encode(entry),
    )


class Journal:
    """The journal in a state directory. Safe to share between threads; create it after a fork."""

    def __init__(
        self, state: Path, *, retention_days: float = math.inf, patience: float = 0.5
    ) -> None:
        self.database = Database(state / "journal.sqlite", patience)
        self._retention = retention_days * DAY
        self._next_prune = 0.0

    @classmethod
    def unhurried(cls, state: Path) -> Self:
        """For a command, which can wait for a busy daemon better than the daemon can for it."""
        return cls(state, patience=30)

    def check(self) -> None:
        """Create or upgrade the file now, rather than at first use."""
        self.database.open()

    def close(self) -> None:
        self.database.close()

    def record(self, entries: Iterable[Entry]) -> None:
        """Add decisions. Most of the cost is the commit, so pass many at once where possible."""
        rows = [_row(entry) for entry in entries]
        with self.database.transaction() as connection:
            connection.executemany("INSERT INTO decisions VALUES (NULL,?,?,?,?,?,?,?,?,?,?)", rows)
            self._prune(connection)

    def retract(self, mailbox: str, when: float) -> None:
        """Forget the decisions of one `sort`, which share a time, and all that they led to."""
        made = "FROM decisions WHERE mailbox = ?1 AND time = ?2"
        with self.database.transaction() as connection:
            for table, column in (
                ("filings", "identity"),
                ("homes", "message"),
                ("homes", "topic"),
            ):
                query = (
                    f"DELETE FROM {table} WHERE mailbox = ?1 AND key IN (SELECT {column} {made})"
                )
                connection.execute(query, (mailbox, when))
            connection.execute(f"DELETE {made}", (mailbox, when))

    def lookup(self, message_id: str, mailbox: str | None = None) -> list[Entry]:
        """The decisions about a Message-ID, given with its angle brackets, oldest first."""
        rows = self.database.read(
            "SELECT entry FROM decisions WHERE message = ? ORDER BY id", (short_key(message_id),)
        )
        entries = (_decode(entry) for (entry,) in rows)
        return [entry for entry in entries if mailbox in (None, entry.mailbox)]

    def filings(self, mailbox: str, among: Iterable[int]) -> dict[int, Filing]:
        """Where we last put each of these messages, by its `Links.identity`."""
        columns, values = "folder, confidence, time, already_read", (mailbox, as_array(among))
        wanted = "IN (SELECT value FROM json_each(?2))"
        kept = f"SELECT key, {columns} FROM filings WHERE mailbox = ?1 AND key {wanted}"
        recent = f"""SELECT identity, {columns} FROM decisions
            WHERE mailbox = ?1 AND identity {wanted} ORDER BY id"""
        found = {row[0]: Filing._make(row[1:]) for row in self.database.read(recent, values)}
        for row in self.database.read(kept, values):
            filing = Filing._make(row[1:])
            # Of two records of one filing, the kept one has followed any renaming of its folder.
            if found.get(row[0], filing).time == filing.time:
                found[row[0]] = filing
        return found

    def keep_filings(self, mailbox: str, filings: Mapping[int, Filing]) -> None:
        """Remember just these past the retention limit: their mail is still in the folders."""
        self.database.mirror("filings", mailbox, filings)

    def counts(self, since: float = 0.0) -> dict[tuple[str, str | None], int]:
        """Messages since a time, by mailbox and by the category filed under (None: the inbox)."""
        query = "SELECT mailbox, category, count(*) FROM decisions WHERE time >= ? GROUP BY 1, 2"
        return {(row[0], row[1]): row[2] for row in self.database.read(query, (since,))}

    def done_at(self, *action: str) -> float | None:
        """When an action, such as (content_key, "forward", address), finished, if it has."""
        rows = self.database.read("SELECT time FROM actions WHERE key = ?", (_digest(action),))
        return float(rows[0][0]) if rows else None

    def mark_done(self, *action: str) -> None:
        with self.database.transaction() as connection:
            connection.execute("REPLACE INTO actions VALUES (?, ?)", (_digest(action), time.time()))

    def claim_reply(self, sender: str, template: str, *, interval: float, hourly_cap: int) -> Claim:
        """Take the right to reply, if both limits allow it. Of several claimants, one wins.

        A sender gets each template once in `interval` seconds (RFC 3834 section 2), and all senders
        together get `hourly_cap` replies in any hour.
        """
        key, now = _digest((sender.casefold(), template)), time.time()
        with self.database.transaction() as connection:
            earlier = "SELECT 1 FROM replies WHERE key = ? AND time > ?"
            if connection.execute(earlier, (key, now - interval)).fetchall():
                return Claim.REPEAT
            lately = "SELECT count(*) FROM replies WHERE time > ?"
            if connection.execute(lately, (now - HOUR,)).fetchall()[0][0] >= hourly_cap:
                return Claim.OVER_CAP
            row = key, now, now + max(interval, HOUR)
            connection.execute("INSERT INTO replies VALUES (NULL, ?, ?, ?)", row)
            return Claim.GRANTED

    def release_reply(self, sender: str, template: str) -> None:
        """Give back a claim whose reply was certainly not sent."""
        with self.database.transaction() as connection:
            connection.execute(
                "DELETE FROM replies WHERE id = (SELECT max(id) FROM replies WHERE key = ?)",
                (_digest((sender.casefold(), template)),),
            )

    def _prune(self, connection: sqlite3.Connection) -> None:
        now = time.time()
        if now < self._next_prune:
            return
        self._next_prune = now + _PRUNE_INTERVAL
        for table, key, column, limit in (
            ("decisions", "id", "time", now - self._retention),
            ("actions", "key", "time", now - _ACTION_RETENTION),
            ("replies", "id", "expires", now),
        ):
            old = f"SELECT {key} FROM {table} WHERE {column} < ? LIMIT {BATCH}"
            connection.execute(f"DELETE FROM {table} WHERE {key} IN ({old})", (limit,))


@contextmanager
def scratch_journal() -> Iterator[Journal]:
    """A journal for decisions that are only being tried out."""
    from tempfile import TemporaryDirectory  # slow to import, and the daemon never needs it

    with TemporaryDirectory() as state, closing(Journal(Path(state))) as journal:
        journal.check()
        journal.database.read("PRAGMA synchronous = OFF")
        yield journal
