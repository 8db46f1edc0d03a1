"""One client's socket: moves bytes between it and a Session, and whole messages to the pipeline.

It blocks, on the client's own thread. Memory is bounded: a large message waits in a nameless file,
and few of them are worked on at once. Once a delivery has begun, no timeout, shutdown or hang-up
interrupts it.
"""

import logging
import os
import select
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

from kitcat_mail.daemon.envelope import NO_SPACE, TRY_LATER, Envelope, Reply
from kitcat_mail.daemon.session import Session, Signal
from kitcat_mail.daemon.spool import Spool

log = logging.getLogger(__name__)

DELIVERIES, LARGE_DELIVERIES = 32, 2  # at once
# A client that answers this soon costs one system call. Python's own timeouts would make it two.
_PROMPTLY = struct.pack("ll", 0, 10_000)  # 10 ms, as a struct timeval
_LONGEST_POLL = 2**31 - 1  # milliseconds
_READ_SIZE = 100_000  # malloc maps anything over 128 KB afresh

_IDLE = Reply(421, "4.4.2 Idle for too long")
_SHUTTING_DOWN = Reply(421, "4.3.2 Shutting down")  # RFC 5321 section 3.8

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
Receiver = Callable[[Envelope, bytes], list[Reply]]


class Bell:
    """A flag that `poll` can wait for."""

    def __init__(self) -> None:
        self.rung = False
        self.descriptor, self._other_end = os.pipe()

    def ring(self) -> None:
        self.rung = True
        os.close(self._other_end)


class Shared:
    """What a worker's connections have in common."""

    def __init__(self) -> None:
        # Apart, so that small messages never queue behind large ones.
        self.deliveries = threading.Semaphore(DELIVERIES)
        self.large_deliveries = threading.Semaphore(LARGE_DELIVERIES)
        self.stopping = Bell()
        """Clients are sent away between messages."""
        self.out_of_time = Bell()
        """Clients are sent away as soon as no delivery of theirs is under way."""


class _DismissedError(Exception):
    """Carries our last words to the client."""


class Connection:
    def __init__(
        self,
        client: socket.socket,
        session: Session,
        spool: Spool,
        receive: Receiver,
        shared: Shared,
        idle_seconds: float,
    ) -> None:
        self._socket, self._session, self._spool = client, session, spool
        self._receive, self._shared, self._idle_seconds = receive, shared, idle_seconds

    def serve(self, tls: ssl.SSLContext | None) -> None:
        """Hold the whole conversation, and close the socket."""
        try:
            with suppress(OSError, _DismissedError):
                self._socket.setblocking(True)
                for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                    self._socket.setsockopt(socket.SOL_SOCKET, option, _PROMPTLY)
                self._converse(tls)
        finally:
            self._spool.clear()
            self._socket.close()

    def _converse(self, tls: ssl.SSLContext | None) -> None:
        session = self._session
        while True:
            event = session.next_event()
            if isinstance(event, bytes):
                self._spool.add(event)
                continue
            self._speak()
            if event is None:
                if not (data := self._listen()):
                    return
                session.feed(data)
            elif isinstance(event, Envelope):
                session.answer(self._deliver(event))
                self._speak()  # at once, since a late answer could bring a second copy
            elif event is Signal.DISCARD:
                log.warning("refused a message that is over 'limits: message_size'")
                self._spool.clear()
            elif event is Signal.START_TLS:
                assert tls
                self._shake_hands(tls)
            else:
                return

    def _speak(self) -> None:
        output = self._session.take_output()
        while output:
            output = output[self._patiently(select.POLLOUT, self._socket.send, output) :]

    def _listen(self) -> bytes:
        """Empty once the client has left, or has been sent away."""
        try:
            if self._bell().rung:
                raise _DismissedError(_SHUTTING_DOWN)
            return self._patiently(select.POLLIN, self._socket.recv, _READ_SIZE)
        except _DismissedError as dismissal:
            self._session.hang_up(*dismissal.args)
            self._socket.send(self._session.take_output())
            return b""

    def _shake_hands(self, tls: ssl.SSLContext) -> None:
        self._socket.setblocking(False)  # OpenSSL would try again after each timeout
        try:
            self._socket = tls.wrap_socket(
                self._socket, server_side=True, do_handshake_on_connect=False
            )
            self._patiently(select.POLLIN, self._socket.do_handshake)
        except (OSError, _DismissedError) as error:
            log.warning("TLS handshake failed: %s", error)
            raise

    def _patiently(
        self, need: int, operation: Callable[[*Arguments], T], *arguments: *Arguments
    ) -> T:
        """Repeat an operation on the socket until it is ready for it."""
        while True:
            try:
                return operation(*arguments)
            except BlockingIOError:
                self._wait(need)
            except ssl.SSLWantReadError:
                self._wait(select.POLLIN)
            except ssl.SSLWantWriteError:
                self._wait(select.POLLOUT)

    def _wait(self, need: int) -> None:
        # Only the last bell cuts short what we have to say.
        bell = self._bell() if need == select.POLLIN else self._shared.out_of_time
        poll = select.poll()
        poll.register(self._socket, need)
        poll.register(bell.descriptor, select.POLLIN)
        if not poll.poll(min(1000 * self._idle_seconds, _LONGEST_POLL)):
            raise _DismissedError(_IDLE)
        if bell.rung:
            raise _DismissedError(_SHUTTING_DOWN)

    def _bell(self) -> Bell:
        return self._shared.out_of_time if self._session.in_transaction else self._shared.stopping

    def _deliver(self, envelope: Envelope) -> list[Reply]:
        shared = self._shared
        with shared.large_deliveries if self._spool.is_large else shared.deliveries:
            try:
                return self._replies_to(envelope)
            except Exception:
                log.exception("deferred a message")
                return envelope.to_all(TRY_LATER)

    def _replies_to(self, envelope: Envelope) -> list[Reply]:
        try:
            raw = self._spool.take()
        except OSError as error:
            log.error("deferred a large message, since it cannot be held: %s", error)
            return envelope.to_all(NO_SPACE)
        return self._receive(envelope, raw)
