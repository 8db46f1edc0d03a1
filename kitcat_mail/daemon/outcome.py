"""What became of a message: its one line in the log, and its place in the counts."""

import logging
import threading
import time
from bisect import bisect_left
from collections import Counter

from msgspec import Struct

from kitcat_mail.daemon.envelope import Reply
from kitcat_mail.daemon.logs import Event, log_event
from kitcat_mail.store.journal import Entry

log = logging.getLogger("kitcat_mail.mail")

SECONDS_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0)
_ACTIONS = ("forwarded", "not forwarded", "replied", "not replied")

Counts = dict[tuple[str, ...], float]
"""By kind and labels: ("messages", mailbox, result), ("filed", mailbox, category) and so on."""


class Tally:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._seconds = 0.0
        self._lock = threading.Lock()

    def add(self, keys: list[tuple[str, ...]], seconds: float = 0.0) -> None:
        with self._lock:
            for key in keys:
                self._counts[key] += 1
            self._seconds += seconds

    def read(self) -> Counts:
        with self._lock:
            return {**self._counts, ("seconds",): self._seconds}


class Outcome(Struct):
    mailbox: str
    size: int
    started: float
    entry: Entry | None = None
    kept: bool = True
    replies: list[Reply] = []
    notes: list[str] = []

    def report(self, tally: Tally) -> None:
        replies, seconds = self.replies, time.perf_counter() - self.started
        failures = [reply for reply in replies if not reply.ok]
        if len(failures) < len(replies):
            result = "delivered" if self.kept else "passed on"
        else:
            result = "refused" if all(reply.permanent for reply in failures) else "deferred"
        keys: list[tuple[str, ...]] = [
            ("messages", self.mailbox, result),
            ("bucket", str(bisect_left(SECONDS_BUCKETS, seconds))),
        ]
        if (entry := self.entry) and result == "delivered":
            in_inbox = entry.shadow or not entry.folder
            keys.append(("filed", self.mailbox, "" if in_inbox else entry.category or ""))
        for note in self.notes:
            keys += [("actions", self.mailbox, verb) for verb in _ACTIONS if note.startswith(verb)]
        tally.add(keys, seconds)

        fields = {"mailbox": self.mailbox, **self._decision(), "size": self.size}
        fields["ms"] = round(seconds * 1000, 1)
        if failures:
            fields["failed"] = f"{len(failures)} of {len(replies)}"
            fields["reply"] = str(failures[0])
        if self.notes:
            fields["notes"] = "; ".join(self.notes)
        log_event(log, logging.WARNING if failures else logging.INFO, Event(result, fields))

    def _decision(self) -> dict[str, object]:
        if (entry := self.entry) is None:
            return {}
        folder = entry.folder or "INBOX"
        fields: dict[str, object] = {
            "id": entry.message_id,
            "category": entry.category,
            "confidence": round(entry.confidence, 3),
        }
        if entry.best and not entry.category:
            fields["best"] = entry.best
        if entry.by_thread:
            fields["by"] = "thread"
        if entry.shadow:
            fields |= {"folder": "INBOX", "would_file": folder}
        elif self.kept:
            fields["folder"] = folder
        return fields
