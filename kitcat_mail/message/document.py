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
    for kind in filter(ATTACHMENT_TYPE.fullmatch, message.attachments):
        fields.append(f"attachment:{kind}")
    return Document(fold(message.subject[:MAX_SUBJECT]), fold(message.text), tuple(fields))


def _address_terms(field: str, addresses: list[str]) -> list[str]:
    terms: list[str] = []
    for address in addresses:
        terms += _terms_of(field, address)
    return terms if len(addresses) < 2 else list(dict.fromkeys(terms))


@lru_cache(maxsize=1024)
def _terms_of(field: str, address: str) -> tuple[str, ...]:
    """A term for the address, and one for its domain and for each domain above that."""
    local, _, domain = address.rpartition("@")
    terms = [f"{field}:{address}"]
    spellings = [domain.split(".")]
    if "xn--" in domain:  # mail programs show an international domain in its own script
        spellings.append([_unicode_label(label) for label in spellings[0]])
        terms.append(f"{field}:{local}@{'.'.join(spellings[1])}")
    for labels in spellings:
        starts = range(len(labels))[-MAX_DOMAIN_LABELS:]
        terms += [f"{field}:@{'.'.join(labels[start:])}" for start in starts]
    return tuple(dict.fromkeys(terms))


def _unicode_label(label: str) -> str:
    """Punycode, by RFC 3492. The "idna" codec follows an older rule, which refuses ß."""
    try:
        decoded = label[4:].encode().decode("punycode") if label.startswith("xn--") else label
    except UnicodeError:
        return label
    return decoded if decoded.isprintable() and not decoded.isascii() else label
