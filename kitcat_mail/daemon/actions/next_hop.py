"""Delivery to another server: Dovecot over LMTP, or Postfix over SMTP for a content filter.

LMTP has no word for a folder. We name it in a header, which the Sieve script in deploy/dovecot/
obeys. A Dovecot without that script is asked by subaddress instead (`support+Billing@`), which it
obeys if `lmtp_save_to_detail_mailbox` is on and otherwise ignores.
"""

import logging
from functools import cache

from kitcat_mail.config import Endpoint
from kitcat_mail.daemon.actions.client import Client
from kitcat_mail.daemon.envelope import Envelope, Reply
from kitcat_mail.message import stamp

# Dovecot may be waiting for a mailbox's lock. Postfix gives us 600 seconds.
TIMEOUT = 240
OUR_GREETING = "kitcat-mail"  # set by deploy/dovecot/95-kitcat-mail.conf

log = logging.getLogger(__name__)


class NextHop:
    """A Destination. With `deliver_to`, one copy goes to that address, whoever the mail was for."""

    def __init__(self, endpoint: Endpoint, deliver_to: str | None = None) -> None:
        self._client = Client(endpoint, TIMEOUT)
        self._deliver_to = deliver_to

    @property
    def problem(self) -> str:
        return self._client.problem

    def deliver(self, envelope: Envelope, content: bytes, folder: str | None) -> list[Reply]:
        if self._deliver_to:
            (verdict,) = self._send(envelope.sender, [self._deliver_to], content, folder)
            # RFC 3463 section 3.2: no such mailbox. The mistake is ours, and not the sender's.
            if verdict.text.startswith("5.1.1 "):
                verdict = Reply(451, f"4.3.5 Check deliver_to: {verdict}")
            return envelope.to_all(verdict)
        if not envelope.recipients:
            return [Reply(451, "4.3.5 This message names no recipient: set deliver_to")]
        return self._send(envelope.sender, list(envelope.recipients), content, folder)

    def close(self) -> None:
        self._client.close()

    def _send(self, sender: str, to: list[str], content: bytes, folder: str | None) -> list[Reply]:
        if folder is None:
            return self._client.send(sender, to, content)
        content = _folder_headers(folder) + content
        if not self._is_plain_dovecot():
            return self._client.send(sender, to, content)
        subaddresses = [_subaddress(address, folder) for address in to]
        replies = self._client.send(sender, subaddresses, content)
        # The site may have turned subaddresses off. That must not bounce the message.
        refused = [n for n, reply in enumerate(replies) if reply.permanent]
        if again := [n for n in refused if subaddresses[n] != to[n]]:
            second = self._client.send(sender, [to[n] for n in again], content)
            for n, reply in zip(again, second, strict=True):
                replies[n] = reply
        return replies

    def _is_plain_dovecot(self) -> bool:
        if not self._client.endpoint.scheme.startswith("lmtp"):
            return False
        after_hostname = self._client.greeting().partition(" ")[2]
        plain = "Dovecot" in after_hostname and OUR_GREETING not in after_hostname
        if plain:
            _advise(self._client.endpoint)
        return plain


def _folder_headers(folder: str) -> bytes:
    headers = [("X-KitCat-Folder", folder)]
    if "." in folder:
        # Maildir++ cannot make a name with a dot. Nested, it is the directory that we would write.
        headers.append(("X-KitCat-Folder-Nested", folder.replace(".", "/")))
    return stamp(b"", headers)


def _subaddress(address: str, folder: str) -> str:
    """RFC 5233 section 1. Dovecot 2.3 takes only ASCII, and a second + would join the name."""
    local, at, domain = address.rpartition("@") if "@" in address else (address, "", "")
    if "+" in local or '"' in local or not folder.isascii():
        return address
    return f"{local}+{folder}{at}{domain}" if at or "@" not in folder else address


@cache
def _advise(endpoint: Endpoint) -> None:
    log.warning(
        "Dovecot at %s does not run the kitcat-mail service, so folders are asked for as "
        "user+Folder@. Mail stays in the inbox unless it has lmtp_save_to_detail_mailbox = yes "
        "and lda_mailbox_autocreate = yes. For all folder names, install deploy/dovecot/ "
        "(see docs/postfix.md)",
        endpoint,
    )
