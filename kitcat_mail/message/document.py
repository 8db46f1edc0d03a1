"""The analyzer: all that rules can see of a message, for training and for sorting alike.

Only Subject, From, To, Cc and List-Id are read, so headers that give the folder away
(`X-KitCat-*`, `X-Folder`, `X-Gmail-Labels`) can never be learned.
"""

import re
from functools import lru_cache

import msgspec

from kitcat_mail.message.mime import Message
from kitcat_mail.message.words import fold

ANALYZER_VERSION = 2
"""Raise this when `analyze` changes its output: cached documents are then read again."""

BREAK = "|"
"""Stands between subject and body, so that no phrase spans them. It is never a word."""

MAX_SUBJECT = 1000
MAX_DOMAIN_LABELS = 6

LIST_ID = re.compile(r"[^\s<>\"&#!=@]{1,255}")
ATTACHMENT_TYPE = re.compile(r"[a-z0-9]{1,10}")


class Document(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Folded text, whose `.split()` gives the words, and whole header terms."""

    subject: str
    body: str
    fields: tuple[str, ...] = ()

    def words(self) -> list[str]:
        """The subject's words, `BREAK`, then the body's words."""
        return f"{self.subject} {BREAK} {self.body}".split()


def analyze(message: Message) -> Document:
    """Reduce a message to its words and header terms."""
    fields = _address_terms("from", message.addresses("from")[:1])
    fields += _address_terms("to", message.addresses("to", "cc"))
    if list_id := message.header("list-id"):
        name = list_id.lower().rpartition("<")[2].partition(">")[0].strip()
        if LIST_ID.fullmatch(name):
            fields.append(f"list:{name}")
    fields += [
        f"attachment:{kind}" for kind in message.attachments if ATTACHMENT_TYPE.fullmatch(kind)
    ]
    return Document(fold(message.subject[:MAX_SUBJECT]), fold(message.text), tuple(fields))


def _address_terms(field: str, addresses: list[str]) -> list[str]:
    """A term for each address, and one for its domain and for each domain above that."""
    terms: list[str] = []
    for address in addresses:
        terms += f"{field}:{address}", *_domain_terms(field, address.rpartition("@")[2])
    return terms if len(addresses) < 2 else list(dict.fromkeys(terms))


@lru_cache(maxsize=1024)
def _domain_terms(field: str, domain: str) -> tuple[str, ...]:
    labels = domain.split(".")[-MAX_DOMAIN_LABELS:]
    return tuple(f"{field}:@{'.'.join(labels[start:])}" for start in range(len(labels)))
