"""When two names mean the same folder or category. People, servers and disks spell them apart."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache

_JOINED_WORD = re.compile(r"&[A-Za-z][a-z]+-")  # as in Sales&Ops-2024, which is also valid UTF-7


def decoded_name(name: str) -> str:
    """What a mail client shows for a name in IMAP's modified UTF-7 (RFC 3501 section 5.1.3)."""
    if "-" in name.partition("&")[2]:
        from imapclient import imap_utf7  # slow to import, and seldom needed

        with suppress(UnicodeError):  # Some programs write plain UTF-8, or a bare "&".
            decoded: str = imap_utf7.decode(name.encode("ascii"))
            if imap_utf7.encode(decoded).decode("ascii") == name:
                name = decoded
    return unicodedata.normalize("NFC", name)  # macOS decomposes accents


def shown_name(name: str) -> str:
    """As `decoded_name`, where a name may be in UTF-7 or not: mbsync and offlineimap keep it."""
    return unicodedata.normalize("NFC", name) if _JOINED_WORD.search(name) else decoded_name(name)


def fold_name(name: str) -> str:
    return shown_name(name).casefold()


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """What all spellings of a folder share. Maildir++ nests with dots, and has no empty level."""
    return "/".join(filter(None, fold_name(name).replace(".", "/").split("/")))
