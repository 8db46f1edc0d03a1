"""Forwarding: once to each address, and never round in a circle.

A failure that may pass defers the message, and the journal spares the retry what was finished.
Any other failure, or one that has lasted a day, leaves the forward incomplete, so that the caller
keeps a copy. Nothing bounces.
"""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from kitcat_mail.config.sending import Forward
from kitcat_mail.daemon.actions import compose
from kitcat_mail.daemon.actions.client import Client
from kitcat_mail.daemon.actions.mail import Mail, stamp_times
from kitcat_mail.daemon.envelope import Reply
from kitcat_mail.message import stamp
from kitcat_mail.message.headers import addresses_in
from kitcat_mail.store.journal import DAY, Journal, JournalError, content_key, short_key

# Well short of the five days after which the sending server would bounce the message.
LONGEST_DEFERRAL = 1 * DAY

# Where a message has been and where it was sent. Not X-KitCat-* headers, which the next daemon
# removes, and not Delivered-To, on seeing which Postfix bounces a loop.
CAME_THROUGH, SENT_TO = "X-Loop", "X-Forwarded-To"
LONGEST_TRAIL = 200


class Forwarded(NamedTuple):
    retry: bool
    """Defer the message, and do not deliver it yet."""
    keep: bool
    """Deliver a copy here."""
    notes: list[str]


def forward(settings: Forward, mail: Mail, relay: Client, journal: Journal) -> Forwarded:
    """Forward the message. `keep` is false once every address has it."""
    everyone: list[str] = list(dict.fromkeys(settings.to))
    # Postfix bounces a message that comes to an address in its Delivered-To a second time.
    visited = {address for _, address in _trail(mail)} | {*mail.message.addresses("delivered-to")}
    targets = [address for address in everyone if visited.isdisjoint(addresses_in(address))]
    notes = [f"not forwarded to {each}: a loop" for each in everyone if each not in targets]
    key = content_key(mail.message, mail.raw)
    try:
        with _alone(journal.database.path.with_name(f"forwarding{short_key(key, *targets):+}")):
            pending = [each for each in targets if not journal.done_at(key, "forward", each)]
            first_try = journal.done_at(key, "first try")
            if pending:
                # Write first: if the journal could not record it, each retry would forward.
                journal.mark_done(key, "later try" if first_try else "first try")
            notes += [f"not forwarded to {each} again" for each in targets if each not in pending]
            replies = relay.send(*_prepare(settings, mail, pending)) if pending else []
            notes += [_record(journal, key, *each) for each in zip(pending, replies, strict=True)]
    except (JournalError, OSError) as error:
        # With no record of the first try, the last server's stamp tells how long it has waited.
        # Mail in a maildir or an account cannot bounce, and so can wait.
        queued = stamp_times(mail.message)[:1] if mail.envelope.received else []
        return Forwarded(all(map(_is_patient, queued)), True, [f"not forwarded: {error}"])
    # Without a Message-ID, what looks like a retry may be a second message with the same text.
    covered = len(targets if mail.message.message_id else pending) == len(everyone)
    may_pass = any(not reply.ok and not reply.permanent for reply in replies)
    return Forwarded(
        retry=may_pass and _is_patient(first_try or time.time()),
        # If mail with a null sender fails further on, nobody is told. It may be the bounce of an
        # earlier forward, and so hold the only copy of that message.
        keep=not (covered and mail.envelope.sender and all(reply.ok for reply in replies)),
        notes=notes,
    )


@contextmanager
def _alone(path: Path) -> Iterator[None]:
    """Make a second copy of the message, in any thread or worker, wait for the first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if os.fstat(lock.fileno()).st_nlink:  # or else the one before us has removed it
                try:
                    yield
                    return
                finally:
                    path.unlink(missing_ok=True)


def _record(journal: Journal, key: str, address: str, reply: Reply) -> str:
    if not reply.ok:
        return f"not forwarded to {address}: {reply}"
    try:
        journal.mark_done(key, "forward", address)
    except JournalError as error:
        return f"forwarded to {address}, but {error}"
    return f"forwarded to {address}"


def _is_patient(since: float) -> bool:
    return time.time() - since < LONGEST_DEFERRAL


def _trail(mail: Mail) -> list[tuple[str, str]]:
    """Each address that has had the message, ours first, with the header that is to say so."""
    ours = [(CAME_THROUGH, each) for each in addresses_in(",".join(mail.envelope.recipients))]
    earlier = [
        (name, address)
        for name in (CAME_THROUGH, SENT_TO)
        for address in mail.message.addresses(name.lower())[:LONGEST_TRAIL]
    ]
    return list(dict.fromkeys(ours + earlier))


def _prepare(settings: Forward, mail: Mail, to: list[str]) -> tuple[str, list[str], bytes]:
    """The envelope and the content. Headers only go in front, so DKIM survives."""
    envelope = mail.envelope
    sender, content = settings.sender or envelope.sender, mail.stamped
    if re.match(rb"From +[^ :]", mail.raw):
        # Below our headers, an mbox separator would end the header section. Postfix names it so.
        content = content.replace(b"\nFrom ", b"\nX-Mailbox-Line: From ", 1)
    trail = [(SENT_TO, address) for address in to]
    if settings.attach:
        sender = settings.sender or to[0]
        content = compose.cover(content, sender, to, mail.message.subject)
        trail += _trail(mail)
    else:
        trail += [(CAME_THROUGH, address) for address in envelope.recipients]
    # RFC 5321 section 4.5.5: a null sender stays null, or a bounce could bounce for ever.
    return sender if envelope.sender else "", to, stamp(b"", trail) + content
