"""The pooled dictionary: counts, in one pass over a message, every term that any rule tests.

A term is a string: `refund`, the phrase `past due`, the stem `refund~`, any of those after
`subject:`, or a header term such as `from:@example.org`.
"""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from sys import intern
from typing import Generic, TypeVar

from kitcat_mail.message.document import Document
from kitcat_mail.message.words import MAX_STEMMED_LENGTH, stem

SUBJECT = "subject:"
_REMEMBERED_WORDS = 55_000  # about 6 MB

T = TypeVar("T")


def key(term: str) -> str:
    """The name that a term is counted under: `refunds~` and `refunded~` are both `refund~`."""
    return term if term[-1] != "~" else _stem_key(term)


@lru_cache(maxsize=20_000)
def _stem_key(term: str) -> str:
    field, colon, word = term[:-1].rpartition(":")
    return f"{field}{colon}{stem(word)}~"


class Dictionary(Generic[T]):
    """Counts each term under a token of the caller's choice. Safe to share between threads."""

    def __init__(self, tokens: Mapping[str, T]) -> None:
        """The tokens go by `key`. Each must be hashable and true."""
        anywhere: dict[str, T] = {}
        in_subject: dict[str, T] = {}
        self._fields: dict[str, T] = {}
        for term, token in tokens.items():
            if ":" not in term:
                anywhere[term] = token
            elif term.startswith(SUBJECT):
                in_subject[term.removeprefix(SUBJECT)] = token
            else:
                self._fields[term] = token
        self._anywhere, self._subject = _Scope(anywhere), _Scope(in_subject)

    def count(self, document: Document) -> tuple[Counter[T], int]:
        """How often each token's term occurs, and how many distinct words the message has."""
        words = document.words()
        found = self._anywhere.find(words)
        found += self._subject.find(document.subject.split())
        found += filter(None, map(self._fields.get, document.fields))
        return Counter(found), len(set(words)) - 1  # less the break after the subject


def short_terms(document: Document) -> set[str]:
    """The `key` of every term of one or two words that occurs in the document."""
    terms = set(document.fields)
    for prefix, words in (("", document.words()), (SUBJECT, document.subject.split())):
        forms = [*words, *map(" ".join, pairwise(words)), *[f"{stem(word)}~" for word in {*words}]]
        terms.update(prefix + form for form in forms)
    return terms


class _Scope(Generic[T]):
    """The words, stems and phrases that are looked for in the subject, or in the whole text."""

    def __init__(self, tokens: Mapping[str, T]) -> None:
        words: dict[str, T] = {}
        stems: dict[str, T] = {}
        self._pairs: dict[tuple[str, ...], T] = {}
        self._longer: dict[tuple[str, ...], T] = {}
        self._lengths_by_opening: dict[tuple[str, ...], set[int]] = {}
        for text, token in tokens.items():
            if text[-1] == "~":
                stems[text[:-1]] = token
            elif " " not in text:
                words[text] = token
            elif len(phrase := tuple(map(intern, text.split(" ")))) == 2:
                self._pairs[phrase] = token
            else:
                self._longer[phrase] = token
                self._lengths_by_opening.setdefault(phrase[:2], set()).add(len(phrase))
        self._token_of = _StemsFirst(stems, words).__getitem__ if stems else words.get
        # Few words count both for their stem and for themselves.
        self._second_tokens = {w: words[w] for w in words if stems and stem(w) in stems}

    def find(self, words: list[str]) -> list[T]:
        """A token for each occurrence. The loops over words run inside `map`."""
        found = list(filter(None, map(self._token_of, words)))
        if self._second_tokens:
            found += filter(None, map(self._second_tokens.get, words))
        if self._pairs:
            found += filter(None, map(self._pairs.get, pairwise(words)))
        if self._longer:
            for start, lengths in enumerate(map(self._lengths_by_opening.get, pairwise(words))):
                for length in lengths or ():
                    phrase = tuple(words[start : start + length])
                    if len(phrase) == length and phrase in self._longer:
                        found.append(self._longer[phrase])
        return found


class _StemsFirst(dict[str, T | None]):
    """The token of a word's stem, or else of the word. Stemming is slow, so answers are kept."""

    def __init__(self, stems: dict[str, T], words: dict[str, T]) -> None:
        self._stems, self._words = stems, words

    def __missing__(self, word: str) -> T | None:
        token = self._stems.get(stem(word)) or self._words.get(word)
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        if len(word) <= MAX_STEMMED_LENGTH:
            self[word] = token
        return token
