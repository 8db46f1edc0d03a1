"""What travels with a message through the daemon, and what comes back."""

import re
import time
from functools import lru_cache
from typing import NamedTuple, Protocol

from msgspec import Struct

from kitcat_mail.message import Message

MAX_ADDRESS = 512  # twice what RFC 5321 section 4.5.3.1.3 asks for; a header line still holds it

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9._:\[\]-]")


class Envelope(Struct, frozen=True):
    """Who sent a message to whom, which its headers need not say."""

    sender: str
    """The reverse path without angle brackets; empty for the null sender and when unknown."""
    recipients: tuple[str, ...]
    arrived: float
    """When the message reached the mailbox; well in the past for mail that waited in a source."""
    received: str = ""
    """The value of our Received header; empty unless the message came by SMTP or LMTP."""

    def to_all(self, reply: "Reply") -> list["Reply"]:
        """The same reply for each recipient, and at least once."""
        return [reply] * (len(self.recipients) or 1)


class Reply(NamedTuple):
    """An SMTP reply. The text starts with an enhanced status code (RFC 3463)."""

    code: int
    text: str

    @property
    def ok(self) -> bool:
        return 200 <= self.code < 300

    @property
    def permanent(self) -> bool:
        return self.code >= 500

    @property
    def line(self) -> bytes:
        return f"{self}\r\n".encode()

    def __str__(self) -> str:
        return f"{self.code} {self.text}"


DELIVERED = Reply(250, "2.0.0 Delivered")
BUSY = Reply(421, "4.3.2 Too busy, try again later")
TRY_LATER = Reply(451, "4.3.0 Local problem, try again later")
NO_SPACE = Reply(452, "4.3.1 Insufficient system storage")
TOO_MANY_RECIPIENTS = Reply(452, "4.5.3 Too many recipients")  # RFC 5321 section 4.5.3.1.10
NO_SUCH_RECIPIENT = Reply(550, "5.1.1 No such recipient here")
TOO_BIG = Reply(552, "5.3.4 Message is larger than this server accepts")
NOT_ALLOWED = Reply(554, "5.7.1 Your address may not send mail here")  # RFC 5321 section 3.1


class Destination(Protocol):
    """Where a mailbox's mail is kept. Several threads may call it at once."""

    def deliver(self, envelope: Envelope, content: bytes, folder: str | None) -> list[Reply]:
        """Put a message into a folder (None for the inbox) and answer for each recipient.

        Success means that the message is durable. Any exception counts as a temporary failure.
        """
        ...


def stored_envelope(message: Message, arrived: float) -> Envelope:
    """What the headers of a message that was delivered already say of its envelope."""
    path = message.header("return-path")
    sender = path.rpartition("<")[2].partition(">")[0].strip()
    return Envelope(sender, tuple(message.addresses("delivered-to")[:1]), arrived)


def received_header(greeting: str, client: str, hostname: str, protocol: str, now: float) -> str:
    """RFC 5321 section 4.4. `client` is an IP address, or empty for a Unix socket."""
    name = _NOT_IN_A_NAME.sub("_", greeting[:255]) or "unknown"
    literal = f" ([{'IPv6:' if ':' in client else ''}{client}])" if client else ""
    return f"from {name}{literal} by {hostname} (kitcat-mail) with {protocol}; {_date(int(now))}"


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    # Unlike strftime's %a and %b, asctime is English in any locale.
    weekday, month, day, clock, year = time.asctime(time.gmtime(second)).split()
    return f"{weekday}, {day} {month} {year} {clock} +0000"
