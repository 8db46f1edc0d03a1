"""One connection to an account, and the few commands that we give it.

Messages are named by UID alone. Nothing here sets \\Seen, and nothing expunges a whole folder, as
EXPUNGE and CLOSE would. A refusal raises RefusedError. A broken connection raises
DisconnectedError, and the next command opens a new one, in which no folder is selected.
"""

import select
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from threading import Event
from typing import Any, NamedTuple

from imapclient import DELETED, IMAPClient
from imapclient.response_parser import parse_response

from kitcat_mail.config import Endpoint
from kitcat_mail.config.imap import Imap
from kitcat_mail.store.imap.login import (
    TIMEOUT,
    DisconnectedError,
    RefusedError,
    cause_of,
    hang_up,
    log_in,
)

BATCH = 500
"""The most UIDs in a command, which keeps its line under the 8,192 bytes of RFC 7162 section 4."""
_GLANCE = 0.25  # seconds between looks at `stop`
# A server goes on with a copy after we hang up, so to give up and ask again doubles the mail.
# SMTP waits as long for the same reason (RFC 5321 section 4.5.3.2.6).
_LONGEST_COPY = 600
_FAREWELL = 1  # the longest wait for an answer when we are leaving

Items = dict[bytes, Any]
"""What FETCH says of one message, by the name of each item in the response."""


class Selected(NamedTuple):
    path: bytes
    name: str
    writable: bool
    validity: int
    is_empty: bool


class Session:
    """Folders are given by their `path`: the bytes by which the server lists them."""

    def __init__(self, endpoint: Endpoint, settings: Imap) -> None:
        self.endpoint, self._settings = endpoint, settings
        self.selected: Selected | None = None
        self._client: IMAPClient | None = None

    @contextmanager
    def to(self, purpose: str) -> Iterator[IMAPClient]:
        """The client, for commands whose failure reads "cannot <purpose>"."""
        if self._client is None:
            self._client = log_in(self.endpoint, self._settings)
        try:
            yield self._client
        except (IMAPClient.AbortError, OSError) as error:
            self._drop()
            problem = f"lost the connection to {self.endpoint.host}: {cause_of(error)}"
            raise DisconnectedError(problem) from None
        except (IMAPClient.Error, ValueError) as error:  # the latter from a garbled response
            said = cause_of(error).split(" failed: ", 1)[-1]
            raise RefusedError(f"cannot {purpose} on {self.endpoint.host}: {said}") from None

    def offers(self, capability: str) -> bool:
        with self.to("list the capabilities") as client:
            return bool(client.has_capability(capability))

    def select(self, path: bytes, name: str, writable: bool = False) -> Selected:
        """Open a folder afresh. Unless it is `writable`, not even \\Recent changes."""
        self.selected = None
        with self.to(f"open the folder '{name}'") as client:
            try:
                found = client.select_folder(path, readonly=not writable)
            except IMAPClient.ReadOnlyError:
                self._drop()  # imaplib would refuse every later command
                raise RefusedError(f"the folder '{name}' is read-only for this account") from None
            # From here on, an EXISTS response means new mail.
            count = int(client._imap.untagged_responses.pop("EXISTS", [1])[-1])
        self.selected = Selected(path, name, writable, found.get(b"UIDVALIDITY", 0), count == 0)
        return self.selected

    def open(self, path: bytes, name: str) -> int:
        """Have a folder selected for writing, as it may be already, and return its UIDVALIDITY."""
        selected = self.selected
        if not (selected and selected.path == path and selected.writable):
            selected = self.select(path, name, writable=True)
        return selected.validity

    def status(self, path: bytes, name: str, items: str) -> dict[bytes, int]:
        with self.to(f"open the folder '{name}'") as client:
            if self.selected and self.selected.path == path:
                client.noop()  # or STATUS would tell of the folder as this session last saw it
            return dict(client.folder_status(path, items.split()))

    def fetch(self, uids: Sequence[int], items: str) -> dict[int, Items]:
        """The items of those messages that are still there, in a round trip for each batch."""
        found: dict[int, Items] = {}
        for batch in batches(uids):
            selected = self.selected
            try:
                found |= self._fetch(_uid_set(batch), items)
            except DisconnectedError as error:
                # Dovecot hangs up on a message that it cannot read, where others say NO.
                if selected and "FETCH failed" in str(error) and self._resume(selected):
                    raise RefusedError(str(error)) from None
                raise
        return {uid: found[uid] for uid in uids if uid in found}

    def fetch_from(self, first: int, items: str) -> dict[int, Items]:
        """The items of every message whose UID is `first` or higher."""
        # The range takes in the last message even if that is below it (RFC 3501 section 6.4.8).
        found = self._fetch(f"{first}:*", items)
        return {uid: found[uid] for uid in sorted(found) if uid >= first}

    def move(self, uids: Sequence[int], path: bytes, name: str) -> None:
        """Move one batch. Without MOVE, a break halfway leaves it in both folders."""
        atomic = self.offers("MOVE")  # RFC 6851
        with self.to(f"move mail to '{name}'") as client:
            client.socket().settimeout(_LONGEST_COPY)
            try:
                (client.move if atomic else client.copy)(_uid_set(uids), path)
            finally:
                client.socket().settimeout(TIMEOUT.read)
        if not atomic:
            self.delete(uids)

    def delete(self, uids: Sequence[int]) -> None:
        """Remove one batch. Without UIDPLUS, it waits as \\Deleted for a mail client to expunge."""
        with self.to("remove the original of a moved message") as client:
            client.add_flags(_uid_set(uids), [DELETED], silent=True)
            if client.has_capability("UIDPLUS"):
                client.uid_expunge(_uid_set(uids))  # RFC 4315 section 2.1

    def idle(self, seconds: float, stop: Event) -> None:
        """Wait until the server has news of the selected folder, at the longest (RFC 2177).

        IMAPClient's own IDLE misses news that comes just before it, or along with its start.
        """
        deadline = time.monotonic() + seconds
        with self.to("wait for mail") as client:
            imap = client._imap
            tag = imap._command("IDLE")
            while imap._get_response() is not None:
                if imap.tagged_commands[tag]:
                    raise IMAPClient.Error("it refused IDLE")
            if "EXISTS" not in imap.untagged_responses and not _has_spoken(client):
                poller = select.poll()
                poller.register(client.socket(), select.POLLIN)
                while not stop.is_set() and (left := deadline - time.monotonic()) > 0:
                    if poller.poll(min(left, _GLANCE) * 1000):
                        break
            if stop.is_set():  # the connection may have died long ago
                client.socket().settimeout(_FAREWELL)
            imap.send(b"DONE\r\n")
            imap._command_complete("IDLE", tag)

    def close(self) -> None:
        if self._client:
            with suppress(IMAPClient.Error, OSError):
                self._client.socket().settimeout(_FAREWELL)
                self._client.logout()
            self._drop()

    def _resume(self, selected: Selected) -> bool:
        """Select a folder again, and return whether its UIDs still mean what they meant."""
        again = self.select(selected.path, selected.name, selected.writable)
        return again.validity == selected.validity

    def _drop(self) -> None:
        if self._client:
            hang_up(self._client)
        self._client = self.selected = None

    def _fetch(self, uid_set: str, items: str) -> dict[int, Items]:
        # IMAPClient's `fetch` takes the sequence number of an unasked-for response for a UID.
        with self.to("read mail") as client:
            verdict, lines = client._imap.uid("FETCH", uid_set, f"(UID {items})")
            if verdict != "OK":
                client._imap.untagged_responses.pop("FETCH", None)
                raise IMAPClient.Error(lines[-1].decode(errors="replace"))
            responses = parse_response(lines)[1::2]
        found: dict[int, Items] = {}
        for response in responses:
            told = dict(zip(map(bytes.upper, response[::2]), response[1::2], strict=False))
            if b"UID" in told:
                found.setdefault(told[b"UID"], {}).update(told)
        return found


def batches(uids: Sequence[int]) -> Iterator[Sequence[int]]:
    return (uids[start : start + BATCH] for start in range(0, len(uids), BATCH))


def _uid_set(uids: Sequence[int]) -> str:
    """As in `1:4,7`. A range spans only UIDs that were given."""
    runs = groupby(enumerate(sorted(uids)), key=lambda pair: pair[1] - pair[0])
    spans = ([uid for _, uid in run] for _, run in runs)
    return ",".join(f"{span[0]}:{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _has_spoken(client: IMAPClient) -> bool:
    """Take a line that is already in imaplib's buffer, where polling the socket cannot see it."""
    client.socket().setblocking(False)
    try:
        return bool(client._imap.readline())
    except OSError:
        return False
    finally:
        client.socket().settimeout(TIMEOUT.read)
