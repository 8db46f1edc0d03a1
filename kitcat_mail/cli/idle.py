"""Warnings for options and keys that are legal, but have no effect where they stand."""

import argparse
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from kitcat_mail.cli.common import complain

if TYPE_CHECKING:
    from kitcat_mail.config import Config, Mailbox

_METHOD_OF = {"trees": "boosted", "tolerance": "concepts"}


def warn_of_options(args: argparse.Namespace, where: str, *names: str) -> None:
    """Of those among the named options that were given."""
    for name in names:
        value = getattr(args, name)
        if value is not None and value is not False and value != []:  # 0 is a value
            complain(f"--{name.replace('_', '-')} has no effect {where}", "warning")


def warn_of_other_methods(args: argparse.Namespace, methods: Collection[str]) -> None:
    for name, method in _METHOD_OF.items():
        if method not in methods:
            warn_of_options(args, f"without --method {method}", name)


def idle_keys(config: "Config", mailboxes: "list[Mailbox]") -> Iterator[str]:
    if config.replies.redis_password and not config.replies.redis:
        yield "'redis_password' has no effect without 'redis'"
    if config.tls and not config.listen:
        yield "'tls' has no effect without an SMTP or LMTP listener"
    for endpoint in config.listen:
        if endpoint.user:
            yield f"the user in {endpoint} has no effect: a listener asks for no login"
    for mailbox in mailboxes:
        whose = f"{mailbox.name}: " * (len(config.mailboxes) > 1)
        yield from (whose + doubt for doubt in _of_mailbox(config, mailbox))


def _of_mailbox(config: "Config", mailbox: "Mailbox") -> Iterator[str]:
    from kitcat_mail.config.imap import Imap
    from kitcat_mail.config.training import Training

    train, deliver, relay = mailbox.train, mailbox.deliver, mailbox.relay
    for key, method in _METHOD_OF.items():
        if train.method != method and getattr(train, key) != getattr(Training(), key):
            yield f"'{key}' has no effect without 'method: {method}'"
    if mailbox.imap.token and mailbox.imap.password != Imap().password:
        yield "the IMAP 'password' has no effect beside 'token'"
    only_imap = mailbox.listen and all(source.is_imap for source in mailbox.listen)
    if deliver and only_imap and not config.listen:
        yield "'deliver' has no effect on mail from IMAP, which is moved within its account"
    if mailbox.deliver_to and (not deliver or deliver.scheme == "maildir"):
        yield "'deliver_to' has no effect unless 'deliver' names a server"
    if deliver and deliver.user:
        yield f"the user in {deliver} has no effect (to name the recipient, set 'deliver_to')"
    if relay and relay.url.scheme == "smtps" and relay.starttls is not None:
        yield "'starttls' has no effect with smtps://, which always uses TLS"
    if relay and relay.url.scheme == "smtp" and relay.starttls is False and relay.ca_file:
        yield "the relay's 'ca_file' has no effect with 'starttls: false'"
