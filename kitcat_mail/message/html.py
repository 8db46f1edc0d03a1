"""The text that a reader would see in an HTML part."""

import re
from itertools import islice

from selectolax.lexbor import LexborHTMLParser

MAX_TAGS = 20_000
# Building an HTML tree is quadratic in its nesting, so long pages are parsed piece by piece.
_TAGS_A_PIECE = 1000

_UNSHOWN = ["style", "script", "title", "iframe"]
_TITLE_OR_FRAME = re.compile(r"<(?:title|iframe)\b", re.IGNORECASE)
_END = "\x1f"  # put after a page, to see whether its end was reached
_PIECE = re.compile(rf"(?:<[^<]*+|[^<]++){{1,{_TAGS_A_PIECE}}}")
_COMMENT = re.compile(r"<!(?=--).*?(?:--!?>|\Z)", re.DOTALL)  # "<!-->" is a whole one
# Only these tags and comments can stand inside a word; every other tag ends it.
_WORD_ENDING_TAG = re.compile(
    r"<(?<=\S<)(?!!--|/?+(?:b|i|u|em|strong|span|font|big|small|wbr)[\s/>])", re.I | re.ASCII
)
# The parser copies these into each later paragraph if they are left open. It copies no span.
_FORMATTING_TAG = re.compile(
    r"<(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[\s/>])", re.I | re.ASCII
)
# Parsing a tag is quadratic in its attributes, so a long piece ends at a tag with a crowd of them.
_MAX_ATTRIBUTES, _LONG_PIECE = 100, 16_000
_ATTRIBUTE = r"""[\s/]*+[^\s/>][^\s/>=]*+(?>\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+)|)"""
_CROWDED_TAG = re.compile(
    rf"<[a-z](?>(?:[^\s/><]++|<(?![a-z]))*)(?=[\s/])(?>{_ATTRIBUTE}){{{_MAX_ATTRIBUTES}}}",
    re.I | re.ASCII,
)


def visible_text(html: str) -> str:
    """The text of the first `MAX_TAGS` tags, without the title, styles, scripts and comments."""
    if html.count("<") < _TAGS_A_PIECE:
        return _text(html)
    pieces = islice(_PIECE.finditer(_COMMENT.sub("", html)), MAX_TAGS // _TAGS_A_PIECE)
    return " ".join([_text(piece[0]) for piece in pieces])


def _text(html: str) -> str:
    if len(html) > _LONG_PIECE and (crowded := _CROWDED_TAG.search(html)):
        html = html[: crowded.start()]
    html = _FORMATTING_TAG.sub("<span", _WORD_ENDING_TAG.sub(" <", html))
    text = _parsed_text(html + _END)
    if _END in text:
        return text.removesuffix(_END)
    # A title or frame that is never closed, as in <title/>, would hide all that follows it.
    return _parsed_text(_TITLE_OR_FRAME.sub("<p", html))


def _parsed_text(html: str) -> str:
    tree = LexborHTMLParser(html)
    tree.strip_tags(_UNSHOWN)
    return tree.root.text() if tree.root else ""
