"""Sorts the mail that another program puts into a maildir's new/.

The maildir is its own queue: a file is removed only when its message is durable at the destination,
and one that fails stays and is tried again. The copy is named after the original, so a crash
between the two steps leaves no duplicate.
"""

import fcntl
import hashlib
import logging
import os
import re
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kitcat_mail.config import Endpoint
from kitcat_mail.daemon.envelope import DELIVERED, Envelope, Reply, stored_envelope
from kitcat_mail.daemon.pipeline import Pipeline
from kitcat_mail.errors import KitcatError
from kitcat_mail.message import Message, parse_head
from kitcat_mail.store.journal import JournalError
from kitcat_mail.store.maildir import (
    Maildir,
    new_file_name,
    new_mail_locked,
    unique_part,
    written_by_us,
)
from kitcat_mail.store.packed import unpack
from kitcat_mail.watching import ARRIVALS, Watch

log = logging.getLogger(__name__)

RESCAN_SECONDS = 5.0
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 300.0
# A maildir's files should be whole when they appear, but people also copy messages into new/.
SETTLE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 30.0
_TICK_SECONDS = 0.25
_NEVER = float("inf")
_FLAGS = re.compile(r":2,[A-Z]+")  # small letters stand for one folder's own keywords


class _Copy(NamedTuple):
    """A Destination for one message, whose file has the same name on every try."""

    maildir: Maildir
    name: str

    def deliver(self, envelope: Envelope, content: bytes, folder: str | None) -> list[Reply]:
        self.maildir.add(folder, content, self.name, envelope.arrived)
        return envelope.to_all(DELIVERED)


class MaildirListener:
    def __init__(self, pipeline: Pipeline, mailbox_name: str, endpoint: Endpoint) -> None:
        self._pipeline, self._mailbox = pipeline, mailbox_name
        self._root = Path(endpoint.path)
        deliver = pipeline.mailbox(mailbox_name).deliver or endpoint
        self._target = Maildir(Path(deliver.path)) if deliver.scheme == "maildir" else None
        # What we deliver may come back here: the source may be the destination's own inbox.
        target = self._target.root.resolve() if self._target else self._root.resolve()
        self._may_return = self._root.resolve().is_relative_to(target)
        self._announced: set[str] = set()
        self._postponed: dict[str, tuple[float, float]] = {}  # name: (until, the last delay)
        self._wake = threading.Event()
        self._next_listing = 0.0
        self.problem = ""

    def check(self) -> None:
        try:
            Maildir(self._root).create(None)
        except OSError as error:
            raise KitcatError(f"cannot use the maildir {self._root}: {error.strerror}") from None

    def run(self, stop: threading.Event) -> None:
        with suppress(KitcatError):  # the scan will say why
            self.check()
        watch = Watch([self._root / "new"], self._announce, ARRIVALS)
        next_scan = 0.0
        try:
            while not stop.is_set():
                if self._wake.is_set() or time.monotonic() >= next_scan:
                    self._wake.clear()
                    next_scan = self._try_scan(stop)
                self._wake.wait(min(_TICK_SECONDS, next_scan - time.monotonic()))
        finally:
            watch.close()

    def _announce(self, path: str) -> None:
        name = os.path.basename(path)
        if name and not self._is_ignored(name):
            self._announced.add(name)
            self._wake.set()

    def _is_ignored(self, name: str) -> bool:
        return name.startswith(".") or (self._may_return and written_by_us(name))

    def _try_scan(self, stop: threading.Event) -> float:
        """Returns when the next scan is due."""
        try:
            self._scan(stop)
        except OSError as error:
            if not self.problem:
                self.problem = f"cannot read the maildir {self._root}: {error.strerror}"
                log.error("%s", self.problem)
            return time.monotonic() + FIRST_RETRY_SECONDS
        self.problem = ""
        retries = [until for until, _ in self._postponed.values()]
        return min([self._next_listing, *retries])

    def _scan(self, stop: threading.Event) -> None:
        with new_mail_locked(self._root) as directory:
            names = {self._announced.pop() for _ in range(len(self._announced))}
            names.update(name for name, (until, _) in self._postponed.items() if until != _NEVER)
            # Unread mail that we left in the inbox makes new/ large, and events name what is new.
            if time.monotonic() >= self._next_listing:
                names.update(name for name in os.listdir(directory) if not self._is_ignored(name))
                self._postponed = {n: wait for n, wait in self._postponed.items() if n in names}
                self._next_listing = time.monotonic() + RESCAN_SECONDS
            for name in sorted(names):  # a name begins with its time
                until, delay = self._postponed.get(name, (0.0, 0.0))
                if time.monotonic() >= until and not stop.is_set():
                    self._try(name, delay)

    def _try(self, name: str, last_delay: float) -> None:
        retry = min(max(2 * last_delay, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS)
        try:
            delay = self._take(name, retry)
        except OSError as error:
            log.error("cannot take a message from the maildir: %s", error)
            delay = retry
        if delay:
            self._postponed[name] = time.monotonic() + delay, delay
        else:
            self._postponed.pop(name, None)

    def _take(self, name: str, retry: float) -> float:
        """Sort one file. Returns how long to leave it alone, or 0 if it is gone."""
        path = f"{self._root}/new/{name}"
        if not os.path.isfile(path):
            # An open mail client has new mail moved to cur/ at once, still unread.
            path = f"{self._root}/cur/{unique_part(name)}:2,"
        try:
            with open(path, "rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                age = time.time() - status.st_mtime
                writing = age < LONGEST_PAUSE_SECONDS and _is_open_for_writing(file.fileno())
                if writing or 0 <= age < SETTLE_SECONDS:
                    return SETTLE_SECONDS
                raw = unpack(file.readall(), path)
        except FileNotFoundError:
            return 0
        except KitcatError as error:
            log.error("left a message in the maildir: %s", error)
            return _NEVER
        message = parse_head(raw)
        if self._may_return and self._is_sorted_already(message):
            log.info("left %s in the maildir: it was sorted before", message.message_id or name)
            return _NEVER
        copy = None
        if self._target:
            identity = hashlib.blake2b(os.fsencode(unique_part(name)) + raw, digest_size=8)
            new_name = new_file_name(status.st_mtime, identity.hexdigest())
            flags = _FLAGS.search(name)  # mbsync gives them to unread mail too
            copy = _Copy(self._target, new_name + (flags[0] if flags else ""))
        envelope = stored_envelope(message, status.st_mtime)
        if not all(reply.ok for reply in self._pipeline.sort(self._mailbox, envelope, raw, copy)):
            return retry
        try:
            self._remove(path, name)
        except OSError as error:
            log.error("delivered a message, but cannot remove it from the maildir: %s", error)
            return _NEVER
        return 0

    def _is_sorted_already(self, message: Message) -> bool:
        """As when a person moves it back to the inbox. Our header alone could be forged."""
        if not message.header("x-kitcat-category"):
            return False
        try:
            message_id = message.message_id
            return not message_id or bool(self._pipeline.journal.lookup(message_id, self._mailbox))
        except JournalError:
            return True

    def _remove(self, path: str, name: str) -> None:
        try:
            os.unlink(path)
        except FileNotFoundError:  # a reader has renamed it meanwhile
            for moved in os.listdir(self._root / "cur"):
                if unique_part(moved) == unique_part(name):
                    os.unlink(self._root / "cur" / moved)


def _is_open_for_writing(descriptor: int) -> bool:
    """Linux grants a read lease only on a file that nobody has open for writing."""
    if sys.platform == "linux":
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # harmless, unlike SIGIO
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:  # also for another user's file, where we cannot know
            return isinstance(error, BlockingIOError)
    return False
