"""Where a reply's conversation lives.

A message is tied to earlier ones by References (RFC 5322 section 3.6.4), and failing that by its
topic: its subject together with a correspondent. Two records answer: the homes that the trainer
publishes from the folders as people left them, and our own decisions. A person's filing outranks
ours, and then the newest message counts. Whatever takes a journal raises JournalError.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Set
from functools import cache
from itertools import count, islice
from operator import itemgetter
from typing import NamedTuple

from kitcat_mail.message import Message
from kitcat_mail.message.headers import date_in
from kitcat_mail.store.journal import DAY, Journal, as_array, short_key

# "Re:", "AW:", "Re[2]:", "Fwd:", "回复：" and their kin, which lists mix with their [tags].
_REPLY_MARK = (
    r"(?:re|fwd?|aw|wg|sv|vs|vb|antw|r|rif|res|rv|enc|tr|odp|ynt|отв|回复|回覆|答复|转发|返信|회신)"
    r" ?(?:\[\d+\]|\(\d+\))? ?[:：]"
)
_PREFIX = re.compile(rf"(?:(?P<tag>\[[^\]]*\])|{_REPLY_MARK}) ?")
_MAX_SUBJECT = 300
_MAX_DATE = 100
_MAX_REFERENCES = 20
_MAX_CORRESPONDENTS = 10

# The most confidence that each kind of tie can carry.
_BY_REFERENCE, _BY_TOPIC, _BY_REPEAT = 0.99, 0.9, 0.7

TOPIC_LIFETIME = 60 * DAY
"""After this long, the same words from the same person are more likely a new matter."""


class Links(NamedTuple):
    """A message's ties to others, as `short_key` hashes."""

    identity: int
    """Finds the message again, even if its Message-ID is missing or reused."""
    key: int | None
    """What replies will cite."""
    topic: int | None
    """What replies without References will match."""
    references: tuple[int, ...]
    topics: tuple[int, ...]
    """The topics that it may continue."""
    date: str
    """The header, left unread until it is needed."""


class Home(NamedTuple):
    """Where a message, or the latest one on a topic, is filed."""

    category: str | None  # None: a person took it back to the inbox
    confidence: float
    time: float
    by_person: bool


NOWHERE = Home(None, 0.0, 0.0, by_person=False)
"""Published over a decision of ours whose folder is gone. It leaves replies to the rules."""

_Row = tuple[int, float, str | None, float, float]  # a Home's fields, and last the kind of tie


def links(message: Message) -> Links:
    subject, is_reply = _bare_subject(message)
    sender, message_id, date = (
        message.sender,
        message.message_id,
        message.header("date")[:_MAX_DATE],
    )
    # Strangers often choose the same subject, so the earlier author has to take part.
    people = (
        message.addresses("from") + message.addresses("to", "cc") if subject and is_reply else []
    )
    return Links(
        short_key(message_id or subject, sender, date),
        short_key(message_id) if message_id else None,
        short_key(subject, sender) if subject and sender else None,
        tuple(map(short_key, message.references[-_MAX_REFERENCES:])),
        tuple(short_key(subject, person) for person in people[:_MAX_CORRESPONDENTS]),
        date,
    )


def find_home(journal: Journal, mailbox: str, links: Links, now: float) -> Home | None:
    """The home of the conversation that a message continues, if it continues one that we know."""
    return find_home_or_hint(journal, mailbox, links, now)[0]


def find_home_or_hint(
    journal: Journal, mailbox: str, links: Links, now: float
) -> tuple[Home | None, Home | None]:
    """The hint is where a person filed the author's last message of this subject."""
    query = _query(len(links.references), len(links.topics))
    rows = journal.database.read(query, (mailbox, links.topic, *links.references, *links.topics))
    if not rows:
        return None, None
    if home := _surest(rows, _BY_REFERENCE, 0.0):
        return home, None
    written = min(now, date_in(links.date) or now)  # in a backlog, that is long ago
    if home := _surest(rows, _BY_TOPIC, written - TOPIC_LIFETIME):
        return home, None
    return None, _surest(rows, _BY_REPEAT, now - TOPIC_LIFETIME)


def published_homes(journal: Journal, mailbox: str) -> dict[int, Home]:
    query = "SELECT key, category, confidence, time, by_person FROM homes WHERE mailbox = ?"
    return {row[0]: Home._make(row[1:]) for row in journal.database.read(query, (mailbox,))}


def decided_homes(journal: Journal, mailbox: str, keys: Set[int]) -> dict[int, Home]:
    """What our own latest decisions answer for these, each a `Links.key` or a `Links.topic`."""
    query = """WITH wanted AS (SELECT value FROM json_each(?2))
        SELECT message, topic, category, confidence, time FROM decisions
        WHERE mailbox = ?1 AND (message IN wanted OR topic IN wanted) ORDER BY id"""
    rows = journal.database.read(query, (mailbox, as_array(keys)))
    latest = {
        key: Home(category, confidence, time, by_person=False)
        for *both, category, confidence, time in rows
        for key in both
    }
    return {key: home for key, home in latest.items() if key in keys and home.category}


def decided_keys(journal: Journal, mailbox: str, wanted: Callable[[str], bool]) -> set[int]:
    """Each `Links.key` and `Links.topic` that we have ever filed under a wanted category."""
    filed = "FROM decisions WHERE mailbox = ?1 AND category"
    found = journal.database.read(f"SELECT DISTINCT category {filed} IS NOT NULL", (mailbox,))
    if not (categories := [category for (category,) in found if wanted(category)]):
        return set()
    query = f"SELECT message, topic {filed} IN (SELECT value FROM json_each(?2))"
    rows = journal.database.read(query, (mailbox, as_array(categories)))
    return {key for row in rows for key in row if key is not None}


def publish_homes(journal: Journal, mailbox: str, homes: Mapping[int, Home]) -> None:
    """Replace the mailbox's homes, each under a `Links.key` or a `Links.topic`."""
    journal.database.mirror("homes", mailbox, homes)


def add_homes(journal: Journal, mailbox: str, homes: Mapping[int, Home]) -> None:
    journal.database.put("homes", mailbox, homes)


def forget_homes(journal: Journal, mailbox: str, moved: Iterable[Links]) -> None:
    """Let our own latest decisions speak for these messages."""
    keys = {key for links in moved for key in (links.key, links.topic) if key is not None}
    journal.database.drop("homes", mailbox, keys)


def _surest(rows: list[_Row], tie: float, since: float) -> Home | None:
    tied = [row for row in rows if row[-1] == tie and row[1] >= since]
    if not tied:
        return None
    by_person, time, category, confidence, _ = max(tied, key=itemgetter(0, 1))
    if category is None and not by_person:
        return None  # NOWHERE
    return Home(category, min(confidence, tie), time, bool(by_person))


@cache
def _query(references: int, topics: int) -> str:
    """One for all the ties, since starting to read costs more than looking up a key."""
    columns, numbers = "time, category, confidence", count(3)
    parts = [
        f"""SELECT by_person, {columns}, {_BY_REPEAT} FROM homes
        WHERE mailbox = ?1 AND key = ?2 AND by_person"""
    ]
    for column, size, tie in ("message", references, _BY_REFERENCE), ("topic", topics, _BY_TOPIC):
        if size:
            keys = f"(VALUES {','.join(f'(?{number})' for number in islice(numbers, size))})"
            latest = f"SELECT max(id) FROM decisions WHERE {column} = column1 AND mailbox = ?1"
            parts += [
                f"""SELECT by_person, {columns}, {tie} FROM {keys} CROSS JOIN homes
                ON mailbox = ?1 AND key = column1""",
                f"""SELECT 0, {columns}, {tie} FROM {keys} CROSS JOIN decisions
                ON id = ({latest}) WHERE category IS NOT NULL""",
            ]
    return " UNION ALL ".join(parts)


def _bare_subject(message: Message) -> tuple[str, bool]:
    """The subject without its marks of a reply, and whether it had any."""
    subject = " ".join(message.subject[:_MAX_SUBJECT].casefold().split())
    tags, is_reply = [], False
    while prefix := _PREFIX.match(subject):
        subject = subject[prefix.end() :]
        if prefix["tag"] is None:
            is_reply = True
        elif prefix["tag"] not in tags:
            tags.append(prefix["tag"])
    return "".join(tags) + subject, is_reply
