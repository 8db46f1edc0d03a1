"""Header syntax: reading addresses and Message-IDs, and putting our headers on a message.

Every pattern here is linear in its input, because senders choose the input.
"""

import re
from base64 import b64encode
from collections.abc import Iterable

MAX_ADDRESS_HEADER = 64 * 1024
MAX_ADDRESS = 254  # RFC 5321 section 4.5.3.1.3

ENCODED_WORD = re.compile(r"=\?[\w.:*-]{1,80}\?[BbQq]\?[^?]*+\?=", re.ASCII)  # RFC 2047 section 2

_BLANK_LINE = re.compile(rb"\n\r?\n")
_OUR_HEADER = re.compile(rb"^X-KitCat-[^\n]*\n?(?:[ \t][^\n]*\n?)*", re.IGNORECASE | re.MULTILINE)
_MESSAGE_ID = re.compile(r"<[^<>\s\x00-\x1f]{1,900}>")
_NAME_OR_COMMENT = re.compile(
    r'"(?>(?:[^"\\]|\\.){0,200})"(?!@)|\([^()]{0,200}+(?:\([^()]{0,200}+\)[^()]{0,200}+)?\)'
)
_ADDRESS = re.compile(r'(?<![^\s<>:;"])"?[^\s<>:;"@]++"?@[^\s<>:;"@]++')
_BYTES_AN_ENCODED_WORD = 44  # keeps each under the 75 characters of RFC 2047 section 2


def head_length(raw: bytes | bytearray) -> int:
    """The length of the header section, with the blank line that ends it."""
    if raw.startswith((b"\n", b"\r\n")):
        return raw.index(b"\n") + 1
    blank = _BLANK_LINE.search(raw)
    return blank.end() if blank else len(raw)


def addresses_in(value: str) -> list[str]:
    """The lower-cased addresses of an address list, however sloppy the rest of it is."""
    addresses, value = [], value[:MAX_ADDRESS_HEADER].lower()
    if '"' in value or "(" in value:
        value = _NAME_OR_COMMENT.sub(" ", value)
    for mailbox in value.replace(";", ",").split(","):  # Outlook separates them with semicolons
        # A display name that looks like an address stands before the real one.
        found = _ADDRESS.findall(mailbox)
        if found and len(found[-1]) <= MAX_ADDRESS:
            addresses.append(found[-1].replace('"', "").strip("'."))
    return addresses


def message_ids_in(value: str) -> list[str]:
    """The Message-IDs in a header, each with its angle brackets."""
    return _MESSAGE_ID.findall(value)


def date_in(value: str) -> float | None:
    """A date in seconds since the epoch, if it can be read."""
    from email.utils import mktime_tz, parsedate_tz  # slow to import, and seldom needed

    try:
        fields = parsedate_tz(value[:100])
        return None if fields is None else float(mktime_tz(fields))
    except (ValueError, OverflowError):
        return None


def printable(text: str) -> str:
    """Text that is safe on one line of a log, a terminal or a header."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def stamp(raw: bytes, headers: Iterable[tuple[str, str]]) -> bytes:
    """The message below the given headers, less any `X-KitCat-*` headers that it came with.

    The new lines end as the message's first line does. No value can break out of its header.
    """
    first_end = raw.find(b"\n")
    newline = b"\n" if first_end >= 0 and raw[first_end - 1 : first_end] != b"\r" else b"\r\n"
    ours = b"".join([_header_line(name, value, newline) for name, value in headers])
    if ours and raw.startswith((b" ", b"\t")):
        # Its first line would continue our last header, so it gets one of its own to continue.
        ours += b"X-KitCat-Stray-Line:" + newline
    length = head_length(raw)
    head = raw[:length]
    if b"x-kitcat-" not in head.lower():
        return ours + raw
    return b"".join([ours, _OUR_HEADER.sub(b"", head), memoryview(raw)[length:]])


def _header_line(name: str, value: str, newline: bytes) -> bytes:
    value = printable(value)
    if name.startswith("X-KitCat-") and (not value.isascii() or "=?" in value):
        step = _BYTES_AN_ENCODED_WORD // 4  # whole characters in each word (RFC 2047 section 5)
        pieces = [value[start : start + step].encode() for start in range(0, len(value), step)]
        encoded = (newline + b" ").join([b"=?utf-8?b?%s?=" % b64encode(p) for p in pieces])
    else:
        encoded = value.encode()  # addresses in trace headers stay UTF-8 (RFC 6532 section 3.2)
    return b"%s: %s%s" % (name.encode(), encoded, newline)
