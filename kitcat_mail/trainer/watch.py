"""Keeps rules and threads up with the folders: `train --watch`.

Three steps, each dearer than the last and taken only if the one before found something:

    poll      list the sorted folders: on a file system event, and every so often without one
    look      read what is new, and publish where conversations now live
    retrain   soon if a person has filed something; at leisure if mail has only been read

Each step gets only a share of the time, so a large or busy mailbox cannot make the watcher hog a
core. A failure is logged and tried again later, and holds up no other mailbox.
"""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from kitcat_mail.errors import KitcatError
from kitcat_mail.message import printable
from kitcat_mail.store.local import LocalSource
from kitcat_mail.store.source import Source
from kitcat_mail.trainer.corpus import Corpus, read_corpus
from kitcat_mail.trainer.feedback import SETTLING_SECONDS, gather
from kitcat_mail.trainer.fitting import TooLittleMailError
from kitcat_mail.trainer.job import Job
from kitcat_mail.trainer.mail import Mail
from kitcat_mail.trainer.training import Outcome, retrain
from kitcat_mail.watching import CHANGES, Watch

log = logging.getLogger(__name__)

POLL_SECONDS = 10.0
DEBOUNCE_SECONDS = 0.3  # people move several messages at once
LEISURE_SECONDS = 900.0
LONGEST_RETRY_SECONDS = 300.0
_WORK_SHARE, _POLL_SHARE = 0.25, 0.05
_SAVED_SECONDS = 300.0  # of idleness, which a burst of work may spend
_NEVER = float("inf")
# Mail servers and clients write these whenever a folder is so much as opened.
_NOT_MAIL = ("dovecot", "courier", "maildirsize", "subscriptions")


def watch(jobs: Sequence[Job], on_outcome: Callable[[Outcome], None]) -> None:
    """Train now and whenever the mail calls for it, until SIGTERM."""
    # Rules are replaced in one step, so any moment is a safe one to stop.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    wake = threading.Event()
    with ExitStack() as stack:
        watchers = [stack.enter_context(closing(Watcher(job, on_outcome, wake))) for job in jobs]
        for watcher in watchers:
            watcher.start()
        while True:
            wake.clear()
            for watcher in watchers:
                watcher.step(time.monotonic())
            wake.wait(min(watcher.due for watcher in watchers) - time.monotonic())


class Watcher:
    """One mailbox. `step` does whatever is due; an event that brings `due` forward sets `wake`."""

    def __init__(
        self, job: Job, on_outcome: Callable[[Outcome], None], wake: threading.Event
    ) -> None:
        self._job, self._on_outcome, self._wake = job, on_outcome, wake
        self._sources: dict[str, Source] = {}
        self._watches: dict[str, Watch] = {}
        self._poll_at, self._hinted_at, self._retrain_at = 0.0, _NEVER, _NEVER
        self._looking, self._training = _Allowance(), _Allowance()
        self._retry, self._problem = 0.0, ""
        # Hashes of the folders at the last look, and of what the last retrain learned from.
        self._listing: int | None = None
        self._lessons: tuple[int, int] | None = None

    @property
    def due(self) -> float:
        hinted = max(self._hinted_at + DEBOUNCE_SECONDS, self._looking.free_at)
        return min(self._poll_at, hinted, self._retrain_at)

    def start(self) -> None:
        """Raises if a source cannot be read: at the start, that is more likely a slip."""
        for spec in self._job.sources:
            # The daemon makes its own maildir, and may be starting just now.
            if self._job.mailbox.train.sources or not os.path.isabs(spec):
                self._source(spec).folders()
        log.info("watching %s", printable(", ".join(self._job.sources)))

    def step(self, now: float) -> None:
        if now < self.due:
            return
        self._hinted_at = _NEVER
        try:
            self._catch_up(now)
        except (KitcatError, OSError) as error:
            self._disconnect()
            # Ever more slowly, since a provider may lock an account that keeps failing to log in.
            self._retry = min(max(2 * self._retry, 1.0), LONGEST_RETRY_SECONDS)
            self._poll_at = time.monotonic() + self._retry
            self._retrain_at, self._listing = _NEVER, None
            if self._problem != str(error):
                log.error("%s: %s", self._job.mailbox.name, printable(str(error)))
            self._problem = str(error)
        else:
            if self._retrain_at == _NEVER:  # or the step that failed may be still to come
                self._retry, self._problem = 0.0, ""

    def close(self) -> None:
        self._disconnect()
        for each in self._watches.values():
            each.close()

    def _catch_up(self, now: float) -> None:
        with self._looking.spend():
            start = time.monotonic()
            listing = hash(tuple(self._list()))
            pause = max(POLL_SECONDS, (time.monotonic() - start) / _POLL_SHARE)
            self._poll_at = max(now + pause, self._looking.free_at)
            if listing == self._listing and now < self._retrain_at:
                return
            self._listing, corpus = listing, read_corpus(self._job)
            feedback = gather(corpus, self._job)
        if feedback.unsettled:
            self._listing, self._poll_at = None, max(now + SETTLING_SECONDS, self._looking.free_at)

        lessons = _digest(feedback.by_people), _digest(feedback.examples)
        if lessons == self._lessons:
            self._retrain_at = _NEVER
            return
        urgent = self._lessons is None or lessons[0] != self._lessons[0]
        wanted = now if urgent else now + LEISURE_SECONDS
        self._retrain_at = min(self._retrain_at, max(wanted, self._training.free_at))
        if now >= self._retrain_at:
            self._retrain(corpus)
            self._lessons, self._retrain_at = lessons, _NEVER

    def _retrain(self, corpus: Corpus) -> None:
        try:
            with self._training.spend():
                outcome = retrain(self._job, corpus=corpus)
        except TooLittleMailError as error:
            log.warning("%s: %s", self._job.mailbox.name, printable(str(error)))
            return
        try:
            self._on_outcome(outcome)
        except OSError as error:  # the training itself went well, and is not to be tried again
            log.warning("cannot print the report: %s", error.strerror)

    def _list(self) -> Iterator[Hashable]:
        """The inbox is left out: whatever teaches anything also changes some other folder."""
        for spec in self._job.sources:
            for folder in self._source(spec).folders():
                if not self._job.selection.reason_to_skip(folder):
                    yield folder.name, folder.version() or hash(tuple(folder.entries()))

    def _source(self, spec: str) -> Source:
        if spec not in self._sources:
            source = self._sources[spec] = self._job.open(spec)
            if isinstance(source, LocalSource) and spec not in self._watches:
                is_tree = source.path.is_dir()
                directory = source.path if is_tree else source.path.parent
                self._watches[spec] = Watch([directory], self._hint, CHANGES, recursive=is_tree)
        return self._sources[spec]

    def _disconnect(self) -> None:
        while self._sources:
            self._sources.popitem()[1].close()

    def _hint(self, path: str) -> None:
        if self._hinted_at == _NEVER and not os.path.basename(path).startswith(_NOT_MAIL):
            self._hinted_at = time.monotonic()
            self._wake.set()


class _Allowance:
    """Holds one kind of work to its share of the time, but lets it start at once after a lull."""

    free_at = -_NEVER

    @contextmanager
    def spend(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            cost = (time.monotonic() - start) / _WORK_SHARE
            self.free_at = max(self.free_at, start - _SAVED_SECONDS) + cost


def _digest(examples: Iterable[Mail]) -> int:
    return hash(tuple((mail.key, mail.labels, mail.weight) for mail in examples))
