"""Where a worker's clients come in: gives each socket that the main process hands over a thread.

The spare threads themselves wait at the door, so a client is never passed from one to another. When
the main process is gone the worker ends at once, which is as safe as any crash: nothing has been
acknowledged that is not on disk.
"""

import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from kitcat_mail.daemon import orders
from kitcat_mail.daemon.envelope import BUSY

log = logging.getLogger(__name__)

MOST_SPARE_THREADS = 4


class Door:
    def __init__(
        self, door: socket.socket, departures: int, serve: Callable[[socket.socket, bool], None]
    ) -> None:
        """`serve` takes a client, and whether it speaks LMTP. A byte reports each departure."""
        self._door, self._departures, self._serve = door, departures, serve
        self._threads = self._spare = 0
        self._counting = threading.Condition(threading.Lock())
        self._shut = False

    def open(self) -> None:
        with self._counting:
            self._add_thread()

    def shut(self) -> None:
        """Let no more clients in."""
        self._shut = True
        self._door.shutdown(socket.SHUT_RD)

    def wait(self, seconds: float | None) -> None:
        """Once it is shut, return when every client has left or the time is up."""
        with self._counting:
            self._counting.wait_for(lambda: not self._threads, seconds)

    def _add_thread(self) -> None:
        threading.Thread(target=self._attend, daemon=True).start()
        self._threads += 1
        self._spare += 1

    def _attend(self) -> None:
        try:
            while self._serve_next():
                with self._counting:
                    if self._spare >= MOST_SPARE_THREADS:
                        return
                    self._spare += 1
        except BaseException:
            log.exception("a worker failed")
            os._exit(1)
        finally:
            with self._counting:
                self._threads -= 1
                self._counting.notify()

    def _serve_next(self) -> bool:
        kind, descriptors = b"", list[int]()
        with suppress(ConnectionError):
            kind, descriptors, _, _ = socket.recv_fds(self._door, 1, 1)
        if not kind:
            if not self._shut:
                os._exit(1)
            return False
        relieved = self._leave_the_door()
        if descriptors:
            self._let_in(descriptors[0], kind == orders.LMTP_CLIENT, relieved)
        else:
            log.warning("turned a client away: too many files are open")
        with suppress(OSError):
            os.write(self._departures, b".")
        return True

    def _let_in(self, descriptor: int, lmtp: bool, relieved: bool) -> None:
        os.set_inheritable(descriptor, False)
        try:
            with socket.socket(fileno=descriptor) as client:
                if relieved:
                    self._serve(client, lmtp)
                else:
                    with suppress(OSError):
                        client.send(BUSY.line)
        except Exception:
            log.exception("a fault in kitcat-mail")

    def _leave_the_door(self) -> bool:
        """Whether another thread is there to take the next client."""
        with self._counting:
            self._spare -= 1
            try:
                if not self._spare:
                    self._add_thread()
            except RuntimeError as error:
                log.warning("turned a client away: %s", error)
            return self._spare > 0
