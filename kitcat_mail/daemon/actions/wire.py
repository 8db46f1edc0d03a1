"""Addresses and content as they are written to a server. Neither can break out of its place."""

import re

from kitcat_mail.config.values import with_ascii_domain
from kitcat_mail.message import printable

# RFC 5321 section 4.1.2, with any character beyond ASCII (RFC 6531 section 3.3).
_ATOM = r'[^\s()<>\[\]:;@\\,."]+'
_LOCAL_PART = re.compile(rf'{_ATOM}(\.{_ATOM})*|"([^"\\]|\\.)*"')
_NOT_IN_A_DOMAIN = re.compile(r'[\s<>"]')
_DOT_BETWEEN_BARE_RETURNS = re.compile(rb"\r\.(?=\r)")


def path_of(address: str, utf8: bool) -> str:
    """The address in angle brackets. Without `utf8`, its domain is written in ASCII."""
    if not address:
        return "<>"
    address = printable(address)
    local, at, domain = address.rpartition("@") if "@" in address else (address, "", "")
    if not _LOCAL_PART.fullmatch(local):
        local = '"' + re.sub(r'["\\]', r"\\\g<0>", local) + '"'
    address = local + at + _NOT_IN_A_DOMAIN.sub("", domain)
    return f"<{address if utf8 else with_ascii_domain(address)}>"


def data_of(content: bytes) -> bytes:
    """What follows DATA.

    Dovecot and others end a message at a dot between bare line feeds, and would read the rest as
    commands. So every line ends in CRLF (RFC 5321 section 2.3.8) before its dot is doubled (section
    4.5.2). A bare CR stays, since as a line end it could start a header; only a dot that is alone
    after one is doubled.
    """
    if content.count(b"\n") != content.count(b"\r\n"):
        content = content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    if not content.endswith(b"\n"):
        content += b"\r\n"
    stuffed = _DOT_BETWEEN_BARE_RETURNS.sub(b"\r..", content.replace(b"\n.", b"\n.."))
    return b"".join([b"." * content.startswith(b"."), stuffed, b".\r\n"])
