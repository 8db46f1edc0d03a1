"""From the bytes of a message to its fields and terms. Nothing here does I/O.

bytes ──parse──> Message ──analyze──> Document ──Dictionary.count──> {term: count}
"""

from kitcat_mail.message.dictionary import Dictionary
from kitcat_mail.message.document import ANALYZER_VERSION, BREAK, Document, analyze
from kitcat_mail.message.headers import printable, stamp
from kitcat_mail.message.mime import Message, parse, parse_head
from kitcat_mail.message.words import fold, stem

__all__ = [
    "ANALYZER_VERSION",
    "BREAK",
    "Dictionary",
    "Document",
    "Message",
    "analyze",
    "fold",
    "parse",
    "parse_head",
    "printable",
    "stamp",
    "stem",
]
