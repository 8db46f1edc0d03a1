"""A message as the trainer holds it: analysed once, and without its bytes."""

import time
from hashlib import sha256

import msgspec

from kitcat_mail.message import Document, analyze, parse
from kitcat_mail.store.journal import DAY
from kitcat_mail.store.threads import Links, links

_SUBJECT_SHOWN = 200


class Mail(msgspec.Struct, frozen=True, array_like=True, gc=False):
    key: str
    """The same for every copy of the message, whatever folder or kind of source holds it."""
    message_id: str
    subject: str
    sender: str
    date: float | None
    document: Document
    links: Links
    labels: frozenset[str] = frozenset()
    """Its categories. Empty if it belongs to none."""
    seen: bool = True
    answered: bool = False
    arrived: float | None = None
    weight: float = 1.0


def read_mail(raw: bytes) -> Mail:
    """All that the bytes say of a message; its folder supplies the rest."""
    message = parse(raw)
    found, date = analyze(message), message.date
    # Stores differ in line ends and flag headers. Neither the rules nor the key may show that.
    subject, body = " ".join(found.subject.split()), " ".join(found.body.split())
    document = Document(subject, body, found.fields)
    identity = f"{message.message_id} {date} {subject} {found.fields} {body}"
    key = sha256(identity.encode(errors="replace"))
    # A wrong clock must not make a message the newest for ever.
    plausible = date is not None and DAY < date < time.time() + DAY
    return Mail(
        key.hexdigest()[:20],
        message.message_id,
        message.subject[:_SUBJECT_SHOWN],
        message.sender,
        date if plausible else None,
        document,
        links(message),
    )


def by_age(mail: Mail) -> tuple[float, str]:
    """Sorts oldest first, with undated mail before that, in an order that ignores its folders."""
    return mail.date or 0.0, mail.key
