"""Runs a listener, on a thread of its own, for each maildir and IMAP folder that mail waits in."""

import logging
import threading
import time
from collections.abc import Hashable
from typing import NamedTuple, Protocol

from kitcat_mail.config import Endpoint
from kitcat_mail.daemon.pipeline import Pipeline

log = logging.getLogger(__name__)

RESTART_SECONDS = 10
# How long to wait for a listener to end. It may be waiting ten minutes for an IMAP copy, but it
# keeps its folder locked until then, and whatever is cut short is settled at the next start.
RELOAD_SECONDS, STOP_SECONDS = 10, 120


class Listener(Protocol):
    problem: str
    """Why it cannot take mail just now; empty when all is well."""

    def check(self) -> None:
        """Raise KitcatError if the source cannot be used."""

    def run(self, stop: threading.Event) -> None: ...


class _Running(NamedTuple):
    listener: Listener
    thread: threading.Thread
    stop: threading.Event


class Sources:
    def __init__(self, pipeline: Pipeline, *, enabled: bool) -> None:
        self._pipeline, self._enabled = pipeline, enabled
        self._running: dict[Hashable, _Running] = {}
        self._ending: list[threading.Thread] = []

    def update(self, *, check: bool) -> None:
        """Start and stop listeners, to match the configuration in force."""
        wanted = {
            (mailbox.name, endpoint, mailbox.deliver, mailbox.imap): (mailbox.name, endpoint)
            for mailbox in self._pipeline.config.mailboxes.values()
            for endpoint in mailbox.listen
            if self._enabled
        }
        for key in self._running.keys() - wanted.keys():
            _, thread, stop = self._running.pop(key)
            stop.set()
            self._ending.append(thread)
        deadline = time.monotonic() + (RELOAD_SECONDS if self._enabled else STOP_SECONDS)
        for thread in self._ending:
            thread.join(deadline - time.monotonic())
        self._ending = [thread for thread in self._ending if thread.is_alive()]
        new = {key: self._listener(*wanted[key]) for key in wanted if key not in self._running}
        for listener in new.values() if check else ():
            listener.check()
        for key, listener in new.items():
            stop = threading.Event()
            thread = threading.Thread(target=_keep_running, args=(listener, stop), daemon=True)
            thread.start()
            self._running[key] = _Running(listener, thread, stop)

    @property
    def problems(self) -> list[str]:
        return [each.listener.problem for each in list(self._running.values())]

    def close(self) -> None:
        """Return when each listener has finished the message that it is at, or time is up."""
        self._enabled = False
        self.update(check=False)

    def _listener(self, mailbox: str, endpoint: Endpoint) -> Listener:
        # Imported here, so that a worker holds only the libraries that it uses.
        if endpoint.is_imap:
            from kitcat_mail.daemon.imap import ImapListener

            return ImapListener(self._pipeline, mailbox, endpoint)
        from kitcat_mail.daemon.maildir_listener import MaildirListener

        return MaildirListener(self._pipeline, mailbox, endpoint)


def _keep_running(listener: Listener, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            listener.run(stop)
        except Exception:
            log.exception("a listener failed, and starts again in %d seconds", RESTART_SECONDS)
            stop.wait(RESTART_SECONDS)
