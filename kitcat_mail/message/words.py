"""What a word is, for mail and for rules alike.

A word is a run of letters, digits and combining marks, case-folded and in NFKC form. In scripts
that do not space their words, each character is a word: `請求書` is then a phrase of three, and
is found anywhere in a sentence without a lexicon. Marks that come and go with letter case, or that
writers mostly leave out, are dropped.
"""

import re
import unicodedata

import Stemmer

MAX_STEMMED_LENGTH = 40
_REMEMBERED_RUNS = 10_000

_UNSPACED = (  # slow to compile, and most mail never needs it
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar, Khmer
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"  # kana
    "\uac00-\ud7a3"  # Hangul, which joins particles to its words
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]"  # Han
)
_FOLD_ASCII = bytes(
    byte if byte > 127 else ord(chr(byte).lower() if chr(byte).isalnum() else " ")
    for byte in range(256)
)
_ASCII = bytes(range(128))
# Latin letters, punctuation and currency signs, which fold the same whatever is next to them.
_STANDS_ALONE = frozenset(map(chr, [*range(0x80, 0x2B0), *range(0x2000, 0x20D0), 0x2122, 0xFFFD]))
_FEW = 30
# Normalising is quadratic in a run of combining marks. No script needs more than 30 (UAX #15).
_LONG_RUN = re.compile(r"((?:[^\w\x00-\x7f]|[\uff9e\uff9f]){30})(?:[^\w\x00-\x7f]|[\uff9e\uff9f])+")
# In decomposed text. A mark with no letter before it stays: a rule file may hold it as a word.
_OPTIONAL_MARKS = re.compile(
    r"(?<=\w)[\u034f"  # invisible padding after a newsletter's preview line
    r"\u0591-\u05c7\u0640\u064b-\u0652\u0670]+"  # Hebrew and Arabic vowels, and the stretching line
    r"|(?<=i)\u0307+"  # the dot of a Turkish capital İ
    r"|(?:(?<=[α-ω])|(?<=[ιυ]\u0308))\u0301+"  # Greek capitals are written without the accent
)


class _Spacing(dict[int, str]):
    """A `str.translate` table, filled as characters turn up."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        kind = unicodedata.category(character)
        if kind == "Cf" or 0xFE00 <= code <= 0xFE0F:  # invisible: soft hyphens, joiners, selectors
            spaced = " " if character == "\u200b" else ""
        elif kind[0] not in "LMN":
            spaced = " "
        else:
            spaced = f" {character} " if is_unspaced(character) else character
        if code <= 0xFFFF:  # bounds the table
            self[code] = spaced
        return spaced


class _Folded(dict[str, str]):
    """Folds a run of text that is not all ASCII, and remembers the short ones."""

    def __missing__(self, run: str) -> str:
        folded = _LONG_RUN.sub(r"\1 ", run).replace("™", " tm ")  # or it would join its word
        folded = unicodedata.normalize("NFKC", folded).casefold().translate(_SPACING)
        folded = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", folded))
        folded = unicodedata.normalize("NFC", folded)
        if len(self) >= _REMEMBERED_RUNS:
            self.clear()
        if len(run) <= MAX_STEMMED_LENGTH:
            self[run] = folded
        return folded


_SPACING = _Spacing({ord("ı"): "i"})  # both have the capital I
_FOLDED = _Folded()
_STEMMER = Stemmer.Stemmer("english", 0)


def fold(text: str) -> str:
    """Text reduced to its words and spaces, so that `.split()` gives the words."""
    encoded = text.encode(errors="replace").translate(_FOLD_ASCII)
    text = encoded.decode()
    if text.isascii():
        return text
    others = set(encoded.translate(None, _ASCII).decode())
    if len(others) <= _FEW and _STANDS_ALONE.issuperset(others):  # most mail in Latin script
        for character in others:
            text = text.replace(character, _FOLDED[character])
        return text
    return " ".join([run if run.isascii() else _FOLDED[run] for run in text.split()])


def is_unspaced(word: str) -> bool:
    """Whether the word is one character of a script that is written without spaces."""
    return re.fullmatch(_UNSPACED, word) is not None


def stem(word: str) -> str:
    """The English (Snowball) stem of a folded word."""
    return str(_STEMMER.stemWord(word)) if len(word) <= MAX_STEMMED_LENGTH else word
