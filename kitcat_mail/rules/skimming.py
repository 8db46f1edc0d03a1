"""Picks the lines of a rule file that can matter to one document, so that the rest need no parsing.

A line is passed over only if it is surely a sound weight on a term that the document lacks. So the
decision, the reasons for it and any error are the same as from the whole file.
"""

import re
from collections.abc import Iterable
from itertools import compress

from kitcat_mail.message import Document, stem
from kitcat_mail.message.dictionary import short_terms
from kitcat_mail.rules.terms import PLAIN_TERM

_ARROW_AND_CATEGORY = re.compile(r' -> (?:[^\s"#]++|"[^"\\\n]++") (?=[+-])')
_MARK = "\r"  # no line holds one
_TERM_OF_EACH_LINE = re.compile(
    rf"(?:({PLAIN_TERM})(?: > [0-9]|){_MARK}[+-][0-9]{{1,3}}+\.[0-9]{{1,9}}+"
    r" {0,99}+(?:#.{0,999}+|)|.*+)\n"
).findall


class Skimmer:
    def __init__(self, document: Document) -> None:
        present = short_terms(document)
        # By spelling. The empty one stands for any line that is no such weight.
        self._wanted = {"", *present, *[f'"{term}"' for term in present]}
        self._stems = {term[:-1] for term in present if term[-1] == "~"}
        self._met: set[str] = set()

    def lines(self, text: str) -> Iterable[tuple[int, str]]:
        """Each with its number. The text's lines must end in LF."""
        numbered = enumerate(text.split("\n"), 1)
        if not (usual := _ARROW_AND_CATEGORY.search(text)):
            return numbered
        terms = _TERM_OF_EACH_LINE(text.replace(usual[0], _MARK) + "\n")
        # The first of them is parsed, which checks the category and makes it known.
        terms[terms.index(next(filter(None, terms), ""))] = ""
        new = set(terms) - self._met  # the files share many terms, and stemming is slow
        self._met |= new
        self._wanted.update(
            [t for t in new if t[-1:] == "~" and (":" in t or stem(t[:-1]) in self._stems)]
        )
        return compress(numbered, map(self._wanted.__contains__, terms))
