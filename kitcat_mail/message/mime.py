"""The one MIME parser: bytes to header fields, text and attachment types.

`parse` never raises. A part that cannot be decoded adds no words and the rest still counts; a
message whose structure cannot be read keeps its headers. The limits bound only what is analysed:
delivery always uses the original bytes.
"""

import re
from itertools import filterfalse, islice

from fast_mail_parser import ParseError, PyLazyMimePart, parse_email_tree

from kitcat_mail.message.decoding import decode_text, decode_transfer, decode_words
from kitcat_mail.message.formats import shown_text
from kitcat_mail.message.headers import (
    ENCODED_WORD,
    addresses_in,
    date_in,
    head_length,
    message_ids_in,
)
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
_QUOTED_NAME = re.compile(r'name="([^"]*)"', re.IGNORECASE)
_EXTENSION = re.compile(r"\.(?![0-9]+\s*$)([A-Za-z0-9]{1,10})\s*$")  # not "Invoice 2024.03"
# One of these tells mail from a note that happens to begin "Problem: no power".
_MAIL_HEADER = re.compile(
    r"from|to|cc|subject|date|message-id|received|return-path|mime-version|(?:content|list|x)-.*"
)


class Message:
    """A parsed copy of a message. The body is decoded when it is asked for."""

    def __init__(self, root: PyLazyMimePart, body: memoryview, head: bytes = b"") -> None:
        self._root, self._body, self._head = root, body, head
        self.headers = _headers(root)
        """Every value of every header, decoded, by lower-case name."""
        self.content_type = root.content_type
        self._addresses: dict[tuple[str, ...], list[str]] = {}
        self._masked: dict[str, list[str]] | None = None

    def header(self, name: str) -> str:
        """The first value of a header, given its lower-case name, or an empty string."""
        values = self.headers.get(name)
        return values[0].strip() if values else ""

    def addresses(self, *names: str) -> list[str]:
        """The lower-cased addresses in the named headers."""
        if names not in self._addresses:
            values: list[str] = []
            for name in names:
                values += self.headers.get(name, ())
            value, found = ",".join(values), None
            if value.count("@") > 1 and b"=?" in self._head:
                # Once decoded, a name can hold commas, quotes and addresses of its own.
                found = addresses_in(ENCODED_WORD.sub(" ", ",".join(self._undecoded(*names))))
            self._addresses[names] = found or addresses_in(value)
        return self._addresses[names]

    def _undecoded(self, *names: str) -> list[str]:
        """The values of the named headers with their encoded words, which a NUL hides."""
        if self._masked is None:
            self._masked = parse(self._head.replace(b"=?", b"=\0?")).headers
        return [value.replace("\0", "") for name in names for value in self._masked.get(name, ())]

    @property
    def subject(self) -> str:
        subject = self.header("subject")
        if "=?" not in subject and "\ufffd" not in subject:
            return subject
        # The parser is stricter than mail programs, but it knows more charset labels than we do.
        ours = decode_words(next(iter(self._undecoded("subject")), subject)).strip()
        return min(subject, ours, key=lambda text: (text.count("=?"), text.count("\ufffd")))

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
        reader = _TextReader()
        if _is_text(self._root) and self._root.encoded_size == len(self._body):
            text = reader.decode(self._root, self.headers, self._body)
        else:
            text = reader.read(self._root)
        # The cut must not depend on line ends, which differ between a server and a disk.
        return text if len(text) <= MAX_TEXT else text.replace("\r", "")[:MAX_TEXT]

    @property
    def attachments(self) -> list[str]:
        """The type of each attachment: its file extension, or else its MIME subtype."""
        types, parts = [], [self._root]
        for part in islice(parts, MAX_PARTS):
            if part.content_type == "multipart/related":
                parts += filterfalse(_is_embedded_image, part.children)
            elif part.content_type.startswith("multipart/"):
                parts += part.children
            elif kind := _attachment_type(part):
                types.append(kind)
                parts += part.children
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
    head = raw[:body_start]
    try:
        message = Message(parse_email_tree(raw, mode="lazy"), memoryview(raw)[body_start:], head)
    except ParseError:
        if b"\r" in raw:  # the parser refuses a line that starts with one
            return parse(_with_line_feeds(raw))
        message = _as_plain_text(raw[body_start:])
        head = b"\n".join([*_HARMLESS_HEADER.findall(head), b"\n"])
        message.headers, message._head = _headers(parse_email_tree(head, mode="lazy")), head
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


def _is_embedded_image(part: PyLazyMimePart) -> bool:
    """A picture that the HTML beside it shows, such as the logo in a signature (RFC 2387)."""
    return part.content_type.startswith("image/") and part.content_id is not None


def _attachment_type(part: PyLazyMimePart) -> str | None:
    if part.is_message:  # its name is often its subject, which may end in ".com"
        return "eml"
    if part.filename and (extension := _EXTENSION.search(_file_name(part)[-20:])):
        return extension[1].lower()
    if part.content_type == "text/calendar":  # Outlook gives an invitation no name
        return "ics"
    is_body = _is_text(part) and part.disposition != "attachment"
    return None if is_body else part.content_type.rpartition("/")[2]


def _file_name(part: PyLazyMimePart) -> str:
    if part.filename.startswith('"'):  # the parser cuts it at a semicolon, even within quotes
        headers = _headers(part)
        values = headers.get("content-disposition", []) + headers.get("content-type", [])
        if quoted := _QUOTED_NAME.search(" ".join(values)):
            return quoted[1]
    return decode_words(part.filename)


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

    def read(self, part: PyLazyMimePart) -> str:
        self._parts_left -= 1
        if self._parts_left < 0 or self._bytes_left <= 0:
            return ""
        if part.content_type == "multipart/alternative":
            # The last one is shown (RFC 2046 section 5.1.4), and a calendar only beside it.
            ranked = sorted(part.children, key=lambda each: each.content_type != "text/calendar")
            return _merged([self.read(child) for child in ranked])
        if part.is_message and part.children:
            attached = part.children[0]
            return "\n".join([*_headers(attached).get("subject", ()), self.read(attached)])
        if part.children:
            return "\n".join([self.read(child) for child in part.children])
        return self.decode(part, _headers(part)) if _is_text(part) else ""

    def decode(
        self, part: PyLazyMimePart, headers: dict[str, list[str]], body: memoryview | None = None
    ) -> str:
        """The text of one part. To give its `body` spares the parser reading the headers again."""
        encoding = headers.get("content-transfer-encoding", [""])[0].lower()
        parser_decodes = encoding in ("base64", "quoted-printable")  # it knows no other spelling
        try:
            given = (part.content if parser_decodes or body is None else body) or b""
            whole = given if parser_decodes else decode_transfer(given, encoding)
        except (ParseError, ValueError):
            return ""
        content = bytes(whole[: self._bytes_left])
        self._bytes_left -= len(content)
        content_type = " ".join(headers.get("content-type", ())).lower()
        return shown_text(decode_text(content, content_type), part.content_type, content_type)


def _merged(alternatives: list[str]) -> str:
    """The last alternative's words, then any that only another has: none counts double."""
    merged: list[str] = []
    known: set[str] = set()
    for text in reversed(alternatives):
        words = fold(text).split()
        merged += filterfalse(known.__contains__, words) if known else words
        known.update(words)
    return " ".join(merged)
