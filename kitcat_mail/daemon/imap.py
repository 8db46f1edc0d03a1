"""The IMAP listener: puts a folder's new mail through the pipeline, and moves it in its account.

The folder is the queue. A message is noted on disk as unfinished before it is sorted, and stays so
until it has moved, so after any failure or crash it is sorted again. The journal keeps that from
forwarding or replying twice, and the mover keeps it from leaving two copies.
"""

import fcntl
import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from threading import Event

from kitcat_mail.config import Endpoint
from kitcat_mail.daemon.envelope import stored_envelope
from kitcat_mail.daemon.imap_filer import Choice, Filer
from kitcat_mail.daemon.imap_progress import Progress
from kitcat_mail.daemon.pipeline import Pipeline
from kitcat_mail.errors import KitcatError
from kitcat_mail.message import parse_head, printable
from kitcat_mail.store.imap import notes
from kitcat_mail.store.imap.login import DisconnectedError
from kitcat_mail.store.imap.mover import Mover
from kitcat_mail.store.imap.parts import fetch_whole, within_memory
from kitcat_mail.store.imap.source import Account, ImapFolder, current, size_of
from kitcat_mail.store.source import Entry

# The first and the longest pause, in seconds.
AFTER_A_BREAK = 0.25, 60.0
AFTER_A_REFUSAL = 5.0, 600.0  # providers lock an account that fails to log in too often
GATHERING = 0.5  # the longest that a move waits for others to join it
POLL_WITHOUT_IDLE = 5
LONGEST_IDLE = 29 * 60  # RFC 2177 section 3

_Queue = deque[tuple[int, Entry, bytes]]

log = logging.getLogger(__name__)


class Backoff:
    """Pauses that double until `reset`."""

    def __init__(self, first: float, longest: float) -> None:
        self._first, self._longest, self._last = first, longest, 0.0

    def pause(self) -> float:
        self._last = min(self._last * 2 or self._first, self._longest)
        return self._last

    def reset(self) -> None:
        self._last = 0.0


class ImapListener:
    def __init__(self, pipeline: Pipeline, mailbox_name: str, endpoint: Endpoint) -> None:
        self._pipeline, self._mailbox_name, self._endpoint = pipeline, mailbox_name, endpoint
        self._settings = pipeline.mailbox(mailbox_name).imap
        # A change of port or of TLS leaves it the same folder.
        identity = f"{endpoint.user}\0{endpoint.host}\0{(endpoint.path or 'INBOX').casefold()}"
        name = sha256(identity.encode()).hexdigest()[:16]
        self._file = pipeline.config.state / "imap" / f"{name}.json"
        self._deferrals, self._retry_at = Backoff(*AFTER_A_REFUSAL), 0.0
        self.problem = ""
        """Why no mail is being sorted, until some round goes well."""

    def check(self) -> None:
        """Test the login and the folder, and on the first start mark off the backlog.

        Raises KitcatError, unless a server that has worked before is merely out of reach.
        """
        try:
            with closing(Account(self._endpoint, self._settings)) as account:
                self._load(account.inbox())
        except DisconnectedError:
            if not self._file.exists():
                raise

    def run(self, stop: Event) -> None:
        """Sort mail until `stop` is set. Every failure is logged and tried again."""
        breaks, refusals = Backoff(*AFTER_A_BREAK), Backoff(*AFTER_A_REFUSAL)
        while not stop.is_set():
            try:
                for _ in self._rounds(stop):
                    breaks.reset()
                    refusals.reset()
            except Exception as error:
                if stop.is_set():
                    return
                self.problem = f"{self._endpoint}: {printable(str(error))}"
                pause = (breaks if isinstance(error, DisconnectedError) else refusals).pause()
                is_bug = not isinstance(error, KitcatError | OSError)
                log.warning("%s; trying again in %g s", self.problem, pause, exc_info=is_bug)
                stop.wait(pause)

    def _rounds(self, stop: Event) -> Iterator[None]:
        """Sort and wait in turn, on one connection. Yields after each round that went well."""
        with self._lock(), closing(Account(self._endpoint, self._settings)) as account:
            folder, mover = account.inbox(), Mover(account, self._file.with_suffix(".move"))
            progress = self._load(folder)
            self._retry_at = 0.0
            can_idle = account.session.offers("IDLE")
            longest = min(self._settings.poll_seconds, LONGEST_IDLE)
            while not stop.is_set():
                mover.recover()
                was_busy, self.problem = self._sort_waiting(folder, mover, progress, stop), ""
                if not was_busy:
                    due = self._retry_at - time.monotonic() if progress.unfinished else longest
                    if can_idle:
                        account.session.idle(min(longest, due), stop)
                    else:
                        stop.wait(min(longest, due, POLL_WITHOUT_IDLE))
                yield

    @contextmanager
    def _lock(self) -> Iterator[None]:
        self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with self._file.with_suffix(".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise KitcatError("another kitcat-mail is sorting this folder") from None
            yield

    def _load(self, folder: ImapFolder) -> Progress:
        now = time.time()
        selected = folder.select(writable=True)
        if progress := notes.read(self._file, Progress):
            return progress
        backlog = current(folder.entries_from(1, selected), selected.validity)
        progress = Progress(int(now), now, selected.validity, max(backlog, default=0))
        # Mail of this very second, or from a server whose clock is fast, would pass for new.
        for mail in _download(folder, progress.sift(backlog)):
            progress.admit(mail, now)
        progress.unfinished.clear()
        notes.write(self._file, progress)
        log.info("%s: first start; the backlog stays as it is (%d)", self._endpoint, len(backlog))
        return progress

    def _sort_waiting(
        self, folder: ImapFolder, mover: Mover, progress: Progress, stop: Event
    ) -> bool:
        """Sort what is due. Returns whether there was any, and so whether to look again at once."""
        now, retrying = time.time(), self._retry_at <= time.monotonic()
        selected = folder.select(writable=True)
        renumbered = selected.validity != progress.validity
        first = progress.first_waiting if retrying else progress.last_uid + 1
        entries = folder.entries_from(1 if renumbered else first, selected)
        listed = current(entries, selected.validity)
        if renumbered:
            log.info("%s: the server has renumbered the folder", self._endpoint)
            progress.renumber(selected.validity, listed)
        if retrying:
            progress.keep_waiting(listed, now)
        unmet = {uid: entry for uid, entry in listed.items() if progress.awaits(uid)}
        due = progress.sift(unmet)

        for mail in _download(folder, due):
            progress.admit(mail, now)
            notes.write(self._file, progress)
            queue = deque((uid, due[uid], raw) for uid, raw in mail.items())
            while queue:
                self._sort_some(queue, Filer(folder, mover), progress, stop)
                if stop.is_set():
                    return True

        if old := len(unmet) - len(due):
            log.info("%s: old mail stays where it was put (%d)", self._endpoint, old)
        if progress.catch_up(max(listed, default=0), now):
            notes.write(self._file, progress)
        if not progress.unfinished:
            self._deferrals.reset()
        elif retrying:
            self._retry_at = time.monotonic() + self._deferrals.pause()
        return bool(due)

    def _sort_some(self, queue: _Queue, filer: Filer, progress: Progress, stop: Event) -> None:
        """Sort from the queue for a moment, then move what was sorted."""
        until = time.monotonic() + GATHERING
        try:
            while queue and not stop.is_set() and time.monotonic() < until:
                (uid, entry, raw), choice = queue.popleft(), Choice(filer.mover)
                if uid not in progress.unfinished:
                    log.info("%s: UID %d has been here before, and stays", self._endpoint, uid)
                elif self._sort(entry, raw, choice):
                    filer.add(uid, entry, choice.target())
            for uid in filer.file():
                del progress.unfinished[uid]
        finally:
            notes.write(self._file, progress)

    def _sort(self, entry: Entry, raw: bytes, choice: Choice) -> bool:
        """Whether the pipeline succeeded. A break in the connection ends the round."""
        envelope = stored_envelope(parse_head(raw), entry.arrived or time.time())
        replies = self._pipeline.sort(self._mailbox_name, envelope, raw, choice)
        if choice.broken:
            raise choice.broken
        return replies[0].ok


def _download(folder: ImapFolder, entries: dict[int, Entry]) -> Iterator[dict[int, bytes]]:
    """Whole messages, since a route may forward them, in batches and in the order of their UIDs."""
    sizes = {uid: size_of(entry) for uid, entry in entries.items()}
    for batch in within_memory(sizes):
        # A move may have selected another folder since the last batch.
        validity = folder.session.open(folder.path, folder.name)
        unchanged = current([entries[uid] for uid in batch], validity)
        if mail := dict(fetch_whole(folder.session, {uid: sizes[uid] for uid in unchanged})):
            yield mail
