"""Writes decisions to the journal, without ever failing a message.

In ordinary traffic a decision is in the journal before its message is acknowledged. In a burst,
where a commit for each would cost as much as the sorting, decisions are written together a moment
later. While the journal is locked or full they wait in memory, up to a limit.
"""

import logging
import threading
import time
from collections.abc import Iterable

from kitcat_mail.store.journal import Entry, Journal, JournalError, short_key

log = logging.getLogger(__name__)

COMMITS_A_SECOND = 100
BATCH_SECONDS = 0.05
RETRY_SECONDS = 1.0
MAX_WAITING = 20_000


class Recorder:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waiting: list[Entry] = []
        self._waiting_keys: set[int | None] = set()
        self._changing = threading.Lock()
        self._writing = threading.Lock()
        self._second = 0
        self._this_second = self._last_second = 0  # decisions
        self._due, self._closed = threading.Event(), threading.Event()
        self.problem = ""
        """Why the last write failed, until one succeeds."""
        threading.Thread(target=self._write_batches, name="recorder", daemon=True).start()

    def add(self, entry: Entry) -> None:
        second = int(time.monotonic())
        with self._changing:
            if len(self._waiting) < MAX_WAITING:
                self._waiting.append(entry)
                self._waiting_keys.update(_keys(entry))
            if second != self._second:
                self._last_second = self._this_second if second == self._second + 1 else 0
                self._second, self._this_second = second, 0
            self._this_second += 1
        if max(self._this_second, self._last_second) <= COMMITS_A_SECOND and not self.problem:
            self._write()
        if self._waiting and not self._due.is_set():
            self._due.set()

    def settle(self, keys: Iterable[int]) -> None:
        """Write now if one of these messages is waiting: in a backlog, replies follow closely."""
        if not (self._waiting_keys.isdisjoint(keys) or self.problem):
            self._write()

    def close(self) -> None:
        self._closed.set()
        self._due.set()
        self._write()

    def _write_batches(self) -> None:
        while self._due.wait():
            if self._closed.wait(RETRY_SECONDS if self.problem else BATCH_SECONDS):
                return
            self._due.clear()
            self._write()
            if self._waiting:
                self._due.set()

    def _write(self) -> None:
        with self._writing:
            entries = self._waiting.copy()
            if not entries:
                return
            try:
                self._journal.record(entries)
            except JournalError as error:
                if not self.problem:
                    log.warning("%s; mail is still delivered", error)
                self.problem = str(error)
                return
            except Exception:  # trying again would fail again, and keep all later decisions out
                log.exception("dropped %d decisions that the journal cannot hold", len(entries))
            with self._changing:
                del self._waiting[: len(entries)]
                self._waiting_keys = {key for entry in self._waiting for key in _keys(entry)}
            self.problem = ""


def _keys(entry: Entry) -> tuple[int, int | None]:
    """What a reply would find it by."""
    return short_key(entry.message_id), entry.topic
