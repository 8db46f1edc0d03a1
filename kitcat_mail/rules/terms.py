"""How a term is spelt in a rule file.

A term that the analyzer could never produce raises `TermError`, so no rule is silently dead.
"""

import re

from kitcat_mail.errors import suggest
from kitcat_mail.message.dictionary import SUBJECT
from kitcat_mail.message.document import ATTACHMENT_TYPE, LIST_ID, MAX_DOMAIN_LABELS
from kitcat_mail.message.headers import MAX_ADDRESS
from kitcat_mail.message.words import fold, is_unspaced

MAX_PHRASE_WORDS = 32

TERM = r'(?:[A-Za-z-]+:)?(?:"[^"]*"|“[^”]*”)~?|(?:(?!->)[^\s&!<>=≤≥→#"“])+'
"""The extent of a term in a line; `parse_term` judges what is inside."""

_WORD = "[a-z0-9]{1,99}+"
PLAIN_TERM = (
    rf'{_WORD}~?+|subject:{_WORD}~?+|"{_WORD} {_WORD}"'
    r"|(?:from|to):(?!\.)[a-z0-9._]{0,64}+@(?:[a-z0-9-]{1,30}+\.){0,5}[a-z0-9]{1,30}+(?! >)"
)
"""Most learned terms, as a rule opens. `parse_term` would do no more than drop the quotes."""

_FIELDS = ("subject", "from", "to", "list", "attachment")
_FIELD = re.compile(r"([A-Za-z-]+):(.*)", re.DOTALL)
_ADDRESS = re.compile(r'[^\s<>:;,"@*]*@(?:[^\s<>:;,"@*.~\']+\.)*[^\s<>:;,"@*.~\']+')
_JOINERS = re.compile(r"(?<=\w)[-'’._・](?=\w)")
_BARE_PHRASE = re.compile(r'^((?i:subject:)?)([^"“:\s]++\s[^"“:]++)$')
_BARE_VALUE = re.compile(r'(?:(?!->)[^\s&!<>=≤≥→#"“])+')


class TermError(ValueError):
    """What is wrong with a term, and a hint."""

    def __init__(self, problem: str, hint: str) -> None:
        super().__init__(f"{problem} ({hint})")
        self.problem, self.hint = problem, hint


def parse_term(text: str) -> str:
    """The term that the text spells, as the analyzer produces it."""
    if text.isascii() and text.isalnum():
        return text.lower()
    prefixed = _FIELD.fullmatch(text)
    if not prefixed:
        return _text_term(text)
    field, value = prefixed[1].lower(), prefixed[2]
    if field not in _FIELDS:
        hint = "to: covers Cc" if field == "cc" else suggest(field, _FIELDS)
        raise TermError(f"unknown field '{field}:'", hint)
    if not value:
        raise TermError(f"nothing follows '{field}:'", "leave no space after the colon")
    if field == "subject":
        return SUBJECT + _text_term(value)
    return f"{field}:{_field_value(field, _unquoted(value).lower())}"


def parse_lone_term(text: str) -> str:
    """A term that stands by itself, as in an option, where a phrase needs no quotes."""
    return parse_term(_BARE_PHRASE.sub(r'\1"\2"', text.strip()))


def format_term(term: str) -> str:
    """The spelling of a term that `parse_term` reads back."""
    field, colon, value = term.partition(":") if ":" in term else ("", "", term)
    if " " in value and all(map(is_unspaced, value.split(" "))):
        value = value.replace(" ", "")
    return f"{field}{colon}{value}" if _BARE_VALUE.fullmatch(value) else f'{field}{colon}"{value}"'


def is_writable(term: str) -> bool:
    """Whether a rule file can hold the term. A few malformed addresses in real mail fail this."""
    spelling = format_term(term)
    try:
        return re.fullmatch(TERM, spelling) is not None and parse_term(spelling) == term
    except TermError:
        return False


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] in '"“' and text[-1] in '"”' else text


def _text_term(spelling: str) -> str:
    wants_stem = spelling.endswith("~")
    quoted = spelling.removesuffix("™~").removesuffix("~")  # or ™ would be a second word
    text = _unquoted(quoted)
    words = fold(text).split()
    if not words:
        raise TermError(f"'{spelling}' holds no word", "words are made of letters and digits")
    if text == quoted or len(words) == 1:  # a quoted phrase may keep its punctuation
        _refuse_symbols(text, words)
    if len(words) > MAX_PHRASE_WORDS:
        raise TermError("this phrase is too long", f"the limit is {MAX_PHRASE_WORDS} words")
    if wants_stem and len(words) > 1:
        raise TermError("'~' applies to one word, not to a phrase", "remove the '~'")
    return " ".join(words) + ("~" if wants_stem else "")


def _refuse_symbols(text: str, words: list[str]) -> None:
    symbol = next((c for c in _JOINERS.sub("", text.strip()) if fold(c).isspace()), None)
    if symbol is None:
        return
    if symbol == "@":
        hint = f"for an address, write from:{text} or to:{text}"
    elif symbol == "*":
        hint = f"for any form of the word, write {words[0]}~"
    elif symbol in "|,":
        hint = "write one rule for each alternative"
    else:
        hint = f"punctuation is not searched; write {format_term(' '.join(words))}"
    raise TermError(f"'{symbol}' is never part of a word", hint)


def _field_value(field: str, value: str) -> str:
    if field == "list":
        if not LIST_ID.fullmatch(value) or "*" in value or value.endswith("~"):
            hint = "write what List-Id has in angle brackets, as in list:dev.example.org"
            raise TermError(f"'{value}' is not a list's identifier", hint)
    elif field == "attachment":
        if not ATTACHMENT_TYPE.fullmatch(value):
            raise TermError(f"'{value}' is not a file type", "write it as in attachment:pdf")
    elif not _ADDRESS.fullmatch(value) or len(value) > MAX_ADDRESS or value[0] in "'.":
        hint = f"write {field}:name@example.org or {field}:@example.org"
        raise TermError(f"'{value}' is neither an address nor an @domain", hint)
    elif value[0] == "@" and value.count(".") >= MAX_DOMAIN_LABELS:
        raise TermError("this domain is too long", f"give its last {MAX_DOMAIN_LABELS} labels")
    return value
