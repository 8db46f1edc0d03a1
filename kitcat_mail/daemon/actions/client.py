"""The client's side of SMTP and LMTP: hands messages to one server, over reused connections.

`send` never raises. It returns the server's reply for each recipient. Whatever goes wrong with the
connection, TLS or the login is a 451, since that is no fault of the message. A message is never
sent twice: only a connection that fails before the content is sent is tried again.
"""

import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from kitcat_mail.config.endpoint import Endpoint
from kitcat_mail.config.sending import Relay
from kitcat_mail.daemon.actions.dialogue import Dialogue
from kitcat_mail.daemon.envelope import Reply
from kitcat_mail.errors import KitcatError
from kitcat_mail.message import printable

# Postfix and Dovecot keep a process for each connection, and have only about a hundred.
LONGEST_IDLE = 5.0
# A server that hangs would otherwise hold every one of our threads in turn.
PAUSE_AFTER_TIMEOUT = 30
# Unless it works again sooner, which this worker may not be the one to find.
PROBLEM_SECONDS = 600

UNCONFIRMED = Reply(451, "4.4.2 The message was sent, but the next server did not confirm it")
_FAILURES = (OSError, UnicodeError, KitcatError)  # the errors of smtplib and ssl are OSErrors


class Client:
    """Safe to share between threads. `timeout` is the longest wait for a reply, in seconds."""

    def __init__(self, endpoint: Endpoint, timeout: float, relay: Relay | None = None) -> None:
        self.endpoint, self._timeout, self._relay = endpoint, timeout, relay
        self._idle: deque[Dialogue] = deque()
        self._closing_soon = threading.Lock()
        self._paused_until = 0.0
        self._problem, self._problem_until = "", 0.0

    @property
    def problem(self) -> str:
        """Why the server could not be used, if that is recent and the last that we know."""
        return self._problem if time.monotonic() < self._problem_until else ""

    def send(self, sender: str, recipients: Sequence[str], content: bytes) -> list[Reply]:
        try:
            dialogue, refusals = self._begin(sender, recipients, content)
        except _FAILURES as error:
            reason = printable(getattr(error, "strerror", None) or str(error))
            self._problem = f"cannot use {self.endpoint}: {reason}"
            self._problem_until = time.monotonic() + PROBLEM_SECONDS
            return [Reply(451, f"4.4.1 Cannot use {self.endpoint}: {reason}")] * len(recipients)
        self._problem = ""
        verdicts: list[Reply] = []
        try:
            # One at a time, so that a break halfway does not undo the answers that came before it.
            verdicts.extend(dialogue.finish(content, refusals.count(None)))
        except _FAILURES as error:
            dialogue.drop()
            self._pause(_is_timeout(error))
        else:
            self._put_idle(dialogue)
        remaining = iter(verdicts)
        return [refusal or next(remaining, UNCONFIRMED) for refusal in refusals]

    def greeting(self) -> str:
        """What the server calls itself; empty if it cannot be reached."""
        try:
            dialogue = self._take_idle() or self._connect()
        except _FAILURES:
            return ""
        self._put_idle(dialogue)
        return dialogue.greeting

    def close(self) -> None:
        while dialogue := self._take_idle():
            dialogue.quit()

    def _begin(
        self, sender: str, recipients: Sequence[str], content: bytes
    ) -> tuple[Dialogue, list[Reply | None]]:
        while True:
            reused = self._take_idle()
            dialogue = reused or self._connect()
            try:
                return dialogue, dialogue.begin(sender, recipients, content)
            except _FAILURES as error:
                dialogue.drop()
                self._pause(_is_timeout(error))
                # The server may have closed an idle connection, or have been restarted.
                if _is_timeout(error) or not reused:
                    raise

    def _take_idle(self) -> Dialogue | None:
        with suppress(IndexError):
            return self._idle.popleft()
        return None

    def _put_idle(self, dialogue: Dialogue) -> None:
        self._idle.append(dialogue)
        if self._closing_soon.acquire(blocking=False):
            threading.Thread(target=self._close_soon, daemon=True).start()

    def _close_soon(self) -> None:
        time.sleep(LONGEST_IDLE)
        self._closing_soon.release()
        self.close()

    def _connect(self) -> Dialogue:
        if time.monotonic() < self._paused_until:
            raise TimeoutError("it timed out a moment ago")
        if self._paused_until:
            self._pause(True)  # one thread tries it again, and the others do not wait with it
        try:
            dialogue = Dialogue(self.endpoint, self._timeout, self._relay)
        except _FAILURES as error:
            self._pause(_is_timeout(error))
            raise
        self._pause(False)
        return dialogue

    def _pause(self, wanted: bool) -> None:
        self._paused_until = time.monotonic() + PAUSE_AFTER_TIMEOUT if wanted else 0.0


def _is_timeout(error: Exception) -> bool:
    # smtplib reports a timeout as a disconnection.
    return isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError)
