"""The one MIME parser: bytes to header fields, text and attachment types.

`parse` never raises. A part that cannot be decoded adds no words and the rest still counts; a
message whose structure cannot be read keeps its headers. The limits bound only what is analysed:
delivery always uses the original bytes.
"""

import codecs
import re
from encodings import aliases, normalize_encoding
from functools import lru_cache
from itertools import filterfalse, islice

from fast_mail_parser import ParseError, PyLazyMimePart, parse_email_tree

from kitcat_mail.message.headers import addresses_in, date_in, head_length, message_ids_in
from kitcat_mail.message.words import fold

MAX_TEXT = 200_000  # characters of text a message
MAX_MARKUP = 1_000_000  # bytes of text and HTML parts a message
MAX_PARTS = 200
# The parser's work is size times nesting, so a large message is cut here if it is also intricate.
MAX_INTRICATE = 256 * 1024
_MAX_BOUNDARIES, _MAX_ATTACHED_MESSAGES = 500, 8
# It also searches the rest of a header from each "=?", which matters unless the message is short.
MAX_ENCODED_WORDS, _SHORT = 1000, 16 * 1024

_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*>?From [^\n:][^\n]*\n)?\s*")
_ATTACHED_MESSAGE = re.compile(rb"822(?<=/rfc822)", re.IGNORECASE)
# What the parser cannot refuse: a well-formed header that says nothing of the structure.
_HARMLESS_HEADER = re.compile(rb"(?im)^(?!content-)[!-9;-~]++:.*(?:\n[ \t].*)*")
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""", re.IGNORECASE | re.ASCII)
_EXTENSION = re.compile(r"\.(?![0-9]+\s*$)([A-Za-z0-9]{1,10})\s*$")  # not "Invoice 2024.03"
# One of these tells mail from a note that happens to begin "Problem: no power".
_MAIL_HEADER = re.compile(
    r"from|to|cc|subject|date|message-id|received|return-path|mime-version|(?:content|list|x)-.*"
)
# Mail programs write these labels and mean the larger charset (WHATWG Encoding, section 4.2).
_SUPERSETS = {
    "ascii": "utf-8",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "big5hkscs",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "iso2022_jp": "iso2022_jp_ext",
}
_LABELS = aliases.aliases | {
    "windows_874": "cp874",
    "windows_31j": "cp932",
    "x_sjis": "cp932",
    "x_gbk": "gbk",
    "iso_8859_8_i": "iso8859_8",
}
_CODECS = {name for name in _LABELS.values() if not name.endswith("_codec")} | {"koi8_u"}
_CODECS -= {"rot_13", "mbcs"}


class Message:
    """A parsed copy of a message. The body is decoded when it is asked for."""

    def __init__(self, root: PyLazyMimePart, body: memoryview) -> None:
        self._root, self._body = root, body
        self.headers = _headers(root)
        """Every value of every header, decoded, by lower-case name."""
        self.content_type = root.content_type
        self._addresses: dict[tuple[str, ...], list[str]] = {}

    def header(self, name: str) -> str:
        """The first value of a header, given its lower-case name, or an empty string."""
        values = self.headers.get(name)
        return values[0].strip() if values else ""

    def addresses(self, *names: str) -> list[str]:
        """The lower-cased addresses in the named headers."""
        if names not in self._addresses:
            values = [value for name in names for value in self.headers.get(name, ())]
            self._addresses[names] = addresses_in(",".join(values))
        return self._addresses[names]

    @property
    def subject(self) -> str:
        return self.header("subject")

    @property
    def sender(self) -> str:
        """The address in From, or an empty string."""
        return next(iter(self.addresses("from")), "")

    @property
    def message_id(self) -> str:
        """The Message-ID in angle brackets, or an empty string."""
        value = self.header("message-id")
        bracketed = message_ids_in(value) or message_ids_in(f"<{value}>")
        return bracketed[0] if bracketed else ""

    @property
    def references(self) -> list[str]:
        """The Message-IDs of the earlier messages of the conversation, oldest first."""
        found = message_ids_in(self.header("references") + self.header("in-reply-to"))
        return list(dict.fromkeys(found))

    @property
    def date(self) -> float | None:
        """The Date header in seconds since the epoch, if it can be read."""
        return date_in(self.header("date"))

    @property
    def text(self) -> str:
        """The text of the body and of attached messages, for analysis and not for display."""
        if self.content_type.startswith("multipart/") and not self._root.children:
            return str(self._body[:MAX_TEXT], "utf-8", "replace")  # its boundary never came
        text = _TextReader().read(self._root, self.headers)
        # The cut must not depend on line ends, which differ between a server and a disk.
        return text if len(text) <= MAX_TEXT else text.replace("\r", "")[:MAX_TEXT]

    @property
    def attachments(self) -> list[str]:
        """The type of each attachment: its file extension, or else its MIME subtype."""
        types, parts = [], [self._root]
        for part in islice(parts, MAX_PARTS):
            parts.extend(part.children)
            if extension := _EXTENSION.search(part.filename[-20:]):
                types.append(extension[1].lower())
            elif part.is_message:
                types.append("eml")
            elif not (_is_text(part) or part.content_type.startswith("multipart/")):
                types.append(part.content_type.rpartition("/")[2])
        return types


def parse(raw: bytes) -> Message:
    """Read a message, or plain text without headers, as far as it can be read."""
    whole = raw = raw if b"\n" in raw else _with_line_feeds(raw)
    if not raw[:1].isalpha() or raw.startswith(b"From "):
        raw = _without_preamble(raw)
    if len(raw) > MAX_INTRICATE and _is_intricate(raw):
        raw = raw[:MAX_INTRICATE]
    if len(raw) > _SHORT and raw.count(b"=?", 0, raw.rfind(b"?") + 1) > MAX_ENCODED_WORDS:
        *kept, rest = raw[:MAX_INTRICATE].split(b"=?", MAX_ENCODED_WORDS)
        raw = b"=?".join([*kept, rest.replace(b"=?", b"= ")])
    body_start = head_length(raw)
    try:
        message = Message(parse_email_tree(raw, mode="lazy"), memoryview(raw)[body_start:])
    except ParseError:
        if b"\r" in raw:  # the parser refuses a line that starts with one
            return parse(_with_line_feeds(raw))
        message = _as_plain_text(raw[body_start:])
        head = b"\n".join([*_HARMLESS_HEADER.findall(raw, 0, body_start), b"\n"])
        message.headers = _headers(parse_email_tree(head, mode="lazy"))
    return message if any(map(_MAIL_HEADER.fullmatch, message.headers)) else _as_plain_text(whole)


def parse_head(raw: bytes) -> Message:
    """The headers as `parse` reads them, without the cost of the body."""
    rest = _without_preamble(raw)
    return parse(raw[: len(raw) - len(rest) + head_length(rest)])


def _with_line_feeds(raw: bytes) -> bytes:
    """Old Macs end lines with CR, and a file that was converted twice ends them with CR CR LF."""
    return raw.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _without_preamble(raw: bytes) -> bytes:
    """Drop a byte order mark, an mbox separator and blank lines before the first header."""
    return _PREAMBLE.sub(b"", raw, count=1)


def _as_plain_text(text: bytes) -> Message:
    return Message(parse_email_tree(b"\n" + text[:MAX_MARKUP], mode="lazy"), memoryview(b""))


def _is_intricate(raw: bytes) -> bool:
    attached = islice(_ATTACHED_MESSAGE.finditer(raw), _MAX_ATTACHED_MESSAGES, None)
    return (
        head_length(raw[:MAX_INTRICATE]) == MAX_INTRICATE
        or raw.count(b"\n--") > _MAX_BOUNDARIES
        or next(attached, None) is not None
    )


def _is_text(part: PyLazyMimePart) -> bool:
    """An invalid Content-Type means plain text (RFC 2045 section 5.2)."""
    kind, slash, _ = part.content_type.partition("/")
    return kind == "text" or not slash


def _headers(part: PyLazyMimePart) -> dict[str, list[str]]:
    spelt = part.headers
    names = "\n".join(spelt).lower().replace(" ", "").split("\n")
    headers = dict(zip(names, spelt.values(), strict=False))
    if len(headers) < len(spelt):  # one name in two spellings
        headers = {name: [] for name in names}
        for name, values in zip(names, spelt.values(), strict=False):
            headers[name] += values
    return headers


class _TextReader:
    """Collects the text of a MIME tree within one message's budget of parts and bytes."""

    def __init__(self) -> None:
        self._parts_left, self._bytes_left = MAX_PARTS, MAX_MARKUP

    def read(self, part: PyLazyMimePart, headers: dict[str, list[str]] | None = None) -> str:
        self._parts_left -= 1
        if self._parts_left < 0 or self._bytes_left <= 0:
            return ""
        if part.content_type == "multipart/alternative":
            return _merged([self.read(child) for child in part.children])
        if part.is_message and part.children:
            attached = part.children[0]
            return "\n".join([*_headers(attached).get("subject", ()), self.read(attached)])
        if part.children:
            return "\n".join([self.read(child) for child in part.children])
        if not _is_text(part):
            return ""
        return self._decode(part, " ".join((headers or _headers(part)).get("content-type", ())))

    def _decode(self, part: PyLazyMimePart, content_type: str) -> str:
        try:
            content = (part.content or b"")[: self._bytes_left]
        except ParseError:
            return ""
        self._bytes_left -= len(content)
        label = _CHARSET.search(content_type)
        text = content.decode(_codec(label[1].lower()) if label else "utf-8", "replace")
        if part.content_type.startswith("text/html"):
            from kitcat_mail.message.html import visible_text  # plain mail never loads the parser

            return visible_text(text)
        return text


def _merged(alternatives: list[str]) -> str:
    """The longest alternative's words, then any that only another has: none counts double."""
    merged: list[str] = []
    known: set[str] = set()
    for words in sorted([fold(text).split() for text in alternatives], key=len, reverse=True):
        merged += filterfalse(known.__contains__, words)
        known.update(words)
    return " ".join(merged)


@lru_cache(maxsize=256)
def _codec(label: str) -> str:
    """The codec for a charset label. Only real charsets are looked up; the rest read as UTF-8."""
    name = normalize_encoding(label)
    name = _LABELS.get(name, name)
    codec = codecs.lookup(name).name if name in _CODECS else "utf-8"
    return _SUPERSETS.get(codec, codec)
