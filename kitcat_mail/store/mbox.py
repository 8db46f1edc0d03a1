"""Read mbox files (RFC 4155) as a stream, holding one message at a time.

The standard library's reader opens its file for writing and splits at every line
that begins with "From ", so it cannot be used. A file that is rewritten between
listing and reading raises KitcatError: its offsets would lead to the wrong mail.
"""

import codecs
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from kitcat_mail.errors import KitcatError
from kitcat_mail.message.headers import head_length
from kitcat_mail.store.packed import unpack
from kitcat_mail.store.source import Entry, Folder, file_version

_CHUNK = 1 << 20
_LONGEST_SEPARATOR = 1024
_LONGEST_HEAD = 1 << 16
# Not every writer quotes "From " in a body, so the line has to look the part: it has the
# timestamp of RFC 4155 appendix A or, since Thunderbird writes less, a header after it.
_FROM_LINE = rb"""From\ (?:
      [^\n]{0,400}\b\w{3}\ \w{3}\ +\d\d?\ +\d\d?:\d\d[^\n]{1,20}\d{4}[^\n]{0,60}\n
    | (?:\S{0,200}[ \r]{0,4}|[^\n]{0,200}(?:@|\d:\d\d)[^\n]{0,200})\n(?=(?i:
          [a-z]{1,30}-[\w-]{1,60}|from|to|cc|subject|date|received|references|sender|status
      ):)
)"""
_SEPARATOR = re.compile(rb"\n" + _FROM_LINE, re.VERBOSE)
_FIRST_LINE = re.compile(rb"(?:%b)?[\r\n]*%b" % (codecs.BOM_UTF8, _FROM_LINE), re.VERBOSE)
_BETWEEN_MESSAGES = re.compile(rb"(?:\r?\n|(?<=\n))%b|[\r\n]{0,4}\Z" % _FROM_LINE, re.VERBOSE)
# Git starts each patch with a separator of one fixed date.
_START_OF_MAIL = re.compile(
    rb"\n\r?\n(?=%b[\w-]+:)(?!From\ \w+\ Mon\ Sep\ 17\ 00:00:00\ 2001)" % _FROM_LINE, re.VERBOSE
)
_LENGTH = re.compile(rb"\nContent-Length: *(\d{1,7})\s")  # the digits bound what is read ahead
_QUOTED_FROM = re.compile(rb"\n>(>*From )")
_STATUS = re.compile(rb"\n(Status|X-Status|X-Mozilla-Status2?|X-IMAP):[ \t]*(\w*)")

# Bits of X-Mozilla-Status and X-Mozilla-Status2, from Thunderbird's nsMsgMessageFlags.idl.
_MOZILLA_READ, _MOZILLA_REPLIED, _MOZILLA_EXPUNGED = 0x1, 0x2, 0x8
_MOZILLA_IMAP_DELETED = 0x200000


class Stored(NamedTuple):
    """A message as it lies in the file, without its separator and still quoted."""

    offset: int
    data: bytes

    def headers(self) -> bytes:
        return self.data[: head_length(self.data)]

    def entry(self) -> Entry | None:
        """Its entry, or None if a client has deleted it and not yet compacted the file."""
        status = dict(_STATUS.findall(b"\n" + self.headers()))
        mozilla = _hex(status.get(b"X-Mozilla-Status")) | _hex(status.get(b"X-Mozilla-Status2"))
        letters = status.get(b"X-Status", b"")
        deleted = b"D" in letters or mozilla & (_MOZILLA_EXPUNGED | _MOZILLA_IMAP_DELETED)
        # UW-IMAP and Dovecot keep their UID counters in a first, make-believe message.
        if deleted or b"X-IMAP" in status:
            return None
        return Entry(
            key=_key(self.data),
            location=f"{self.offset}+{len(self.data)}",
            seen=b"R" in status.get(b"Status", b"") or bool(mozilla & _MOZILLA_READ),
            answered=b"A" in letters or bool(mozilla & _MOZILLA_REPLIED),
        )


@dataclass
class MboxFolder(Folder):
    path: Path

    def version(self) -> str | None:
        return file_version(self.path, self.path.stat())

    def entries(self) -> list[Entry]:
        with self.path.open("rb") as file:
            return [entry for stored in scan(file) if (entry := stored.entry())]

    def read(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, bytes]]:
        with self.path.open("rb") as file:
            for entry in entries:
                offset, length = map(int, entry.location.split("+"))
                file.seek(offset)
                data = file.read(length)
                if _key(data) != entry.key:
                    raise KitcatError(f"{self.path} changed while it was being read; try again")
                yield entry, _unquote(data)


def is_mbox(start: bytes, name: Path | str) -> bool:
    """Whether a file that begins with these bytes begins with a separator."""
    if b"\n" not in start and _FIRST_LINE.match(start.replace(b"\r", b"\n")):
        raise KitcatError(f"{name} is an mbox whose lines end in CR alone: convert them to LF")
    return _FIRST_LINE.match(start) is not None


def saved_message(data: bytes) -> bytes:
    """A single message, less what an editor or a delivery agent may have put before it."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    raw = data.removeprefix(codecs.BOM_UTF8).lstrip(b"\r\n")
    line = _FIRST_LINE.match(raw)
    return raw[line.end() :] if line else raw


def split_stream(stream: IO[bytes], name: Path | str = "stdin") -> Iterator[bytes]:
    """The messages in a stream, which may be an mbox or just one message."""
    start = stream.read(_CHUNK)
    if start and not is_mbox(start, name):
        start = unpack(start + stream.read(), name)
    if is_mbox(start, name):
        yield from (_unquote(stored.data) for stored in scan(stream, start) if stored.entry())
    elif start:
        yield saved_message(start)


def scan(stream: IO[bytes], start: bytes = b"") -> Iterator[Stored]:
    """Every message of an mbox, of which `start` has been read already."""
    buffer = bytearray(start or stream.read(_CHUNK))
    first = _FIRST_LINE.match(buffer)
    begin = first.end() if first else 0
    searched = dropped = 0
    while True:
        while separator := _SEPARATOR.search(buffer, max(begin - 1, searched)):
            data = buffer[begin : separator.start() + 1]
            end = begin + _stated_length(data)
            if (
                end > begin + len(data)
                and _ends_at(end, buffer, stream)
                and not _hides_mail(buffer, begin, end)
            ):
                searched = end - 1
                continue
            if message := _trim(data):
                yield Stored(dropped + begin, message)
            begin = separator.end()
            if begin > _CHUNK:  # keep the line end, with which the next separator may start
                del buffer[: begin - 1]
                dropped, begin, searched = dropped + begin - 1, 1, 0
        chunk = stream.read(_CHUNK)
        if not chunk:
            break
        searched = max(0, len(buffer) - _LONGEST_SEPARATOR)
        buffer += chunk
    if message := _trim(buffer[begin:]):
        yield Stored(dropped + begin, message)


def _stated_length(data: bytearray) -> int:
    """With the headers, or 0. mutt and Dovecot quote no line in a body, and give its length."""
    head = head_length(data)
    stated = _LENGTH.search(data, 0, head)
    return head + int(stated[1]) if stated else 0


def _ends_at(offset: int, buffer: bytearray, stream: IO[bytes]) -> bool:
    """Whether a separator or the end is there, since a length may be stale. Extends the buffer."""
    while len(buffer) < offset + _LONGEST_HEAD and (chunk := stream.read(_CHUNK)):
        buffer += chunk
    return offset <= len(buffer) and _BETWEEN_MESSAGES.match(buffer, offset) is not None


def _hides_mail(buffer: bytearray, begin: int, end: int) -> bool:
    """Whether a length is stale, and only by chance ends where a later message does.

    A program that states lengths gives one to each message. So mail within the length was pasted
    there if it has none, while the message after it has.
    """
    within = _START_OF_MAIL.search(buffer, begin, end)
    if not within:
        return False
    inner, after = (buffer[start : start + _LONGEST_HEAD] for start in (within.end(), end))
    return bool(_stated_length(inner) or not _stated_length(after.lstrip()))


def _trim(data: bytearray) -> bytes:
    """Drop the empty line that closes each message (RFC 4155 appendix A)."""
    if data.endswith(b"\n\n"):
        del data[-1:]
    elif data.endswith(b"\n\r\n"):
        del data[-2:]
    return b"" if data.isspace() else bytes(data)


def _unquote(data: bytes) -> bytes:
    return _QUOTED_FROM.sub(rb"\n\1", data) if b">From " in data else data


def _key(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _hex(digits: bytes | None) -> int:
    try:
        return int(digits or b"0", 16)
    except ValueError:
        return 0
