"""The pipeline's destination for mail that is in an IMAP account already, and need only move.

Such mail is durable wherever it lies, so the pipeline may record it and reply before it has moved.
That lets a burst share its round trips: moves are gathered, and then made a folder at a time.
"""

import errno
import logging
from collections import defaultdict
from collections.abc import Iterator

from kitcat_mail.daemon.envelope import DELIVERED, Envelope, Reply
from kitcat_mail.message import printable
from kitcat_mail.store.imap.login import DisconnectedError, RefusedError
from kitcat_mail.store.imap.mover import Mover
from kitcat_mail.store.imap.source import ImapFolder
from kitcat_mail.store.source import Entry

log = logging.getLogger(__name__)


class Choice:
    """The `Destination` of one message. It makes sure of the folder, and remembers it."""

    def __init__(self, mover: Mover) -> None:
        self._mover = mover
        self._was_asked = False
        self._folder: str | None = None
        self.broken: DisconnectedError | None = None

    def deliver(self, envelope: Envelope, content: bytes, folder: str | None) -> list[Reply]:
        try:
            if folder:
                self._mover.folder(folder)
        except RefusedError as refusal:
            # As for a maildir that may not be written, the pipeline falls back on the inbox.
            raise PermissionError(errno.EACCES, str(refusal)) from None
        except DisconnectedError as error:
            self.broken = error
            raise
        self._was_asked, self._folder = True, folder
        return envelope.to_all(DELIVERED)

    def target(self) -> str | None:
        """Where the message goes, once the pipeline has succeeded. None means that it stays."""
        if self._was_asked:
            return self._folder
        return self._mover.account.names().trash  # its route keeps no copy, but we destroy no mail


class Filer:
    def __init__(self, origin: ImapFolder, mover: Mover) -> None:
        self._origin, self.mover = origin, mover
        self._gathered: dict[str | None, dict[int, Entry]] = defaultdict(dict)

    def add(self, uid: int, entry: Entry, target: str | None) -> None:
        self._gathered[target][uid] = entry

    def file(self) -> Iterator[int]:
        """Make the moves, and yield the UID of each message that is now where it belongs."""
        yield from self._gathered.pop(None, ())
        while self._gathered:
            target, entries = self._gathered.popitem()
            try:
                if target and (move := self.mover.plan(self._origin, [*entries.values()], target)):
                    self.mover.carry_out(move)
            except RefusedError as refusal:
                log.warning("%s; trying again later", printable(str(refusal)))
            else:
                yield from entries
