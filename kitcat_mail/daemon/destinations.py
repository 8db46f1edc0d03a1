"""The destination that `deliver:` names: a maildir, or another server."""

from pathlib import Path
from typing import TYPE_CHECKING

from kitcat_mail.config import Mailbox
from kitcat_mail.daemon.envelope import DELIVERED, Envelope, Reply
from kitcat_mail.message import printable
from kitcat_mail.store.maildir import Maildir

if TYPE_CHECKING:
    from kitcat_mail.daemon.actions.next_hop import NextHop


class MaildirDestination:
    """Keeps one copy, however many recipients the message has."""

    problem = ""  # it has no connection to fail

    def __init__(self, root: Path) -> None:
        self.maildir = Maildir(root)

    def deliver(self, envelope: Envelope, content: bytes, folder: str | None) -> list[Reply]:
        if envelope.received:  # RFC 5321 section 4.4: final delivery records the reverse path
            newline = b"\r\n" if content[content.index(b"\n") - 1] == ord("\r") else b"\n"
            sender = printable(envelope.sender).encode()
            content = b"Return-Path: <%s>%s%s" % (sender, newline, content)
        self.maildir.add(folder, content)
        return envelope.to_all(DELIVERED)

    def close(self) -> None:
        """Nothing stays open between deliveries."""


def destination_of(mailbox: Mailbox) -> "MaildirDestination | NextHop | None":
    if mailbox.deliver is None:
        return None
    if mailbox.deliver.scheme == "maildir":
        return MaildirDestination(Path(mailbox.deliver.path))
    from kitcat_mail.daemon.actions.next_hop import NextHop  # smtplib is slow to import

    return NextHop(mailbox.deliver, mailbox.deliver_to)
