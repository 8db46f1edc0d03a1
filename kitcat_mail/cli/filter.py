"""`kitcat-mail filter`: adds our headers to one message, for procmail, maildrop and getmail.

It exits with 0 or with EX_TEMPFAIL, since a mail server bounces the message on the other sysexits
codes. On success it writes nothing to stderr, which getmail would take for a failure.
"""

import argparse
import os
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from kitcat_mail.cli import common

if TYPE_CHECKING:
    from kitcat_mail.message import Document

# procmail passes this line along, and it must stay the first. Its sender may be empty.
_MBOX_SEPARATOR = re.compile(rb"(?:From (?![ \t]*:)[^\n]*\n)?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_mailbox(parser)
    common.add_min_confidence(parser)


def run(args: argparse.Namespace) -> int:
    output = sys.stdout.buffer
    try:
        raw = sys.stdin.buffer.read()
        try:
            raw = _filtered(raw, args)
        finally:
            # Unchanged if we failed: the next program in a pipe may not look at our status.
            with open(output.fileno(), "wb", closefd=False) as stream:
                stream.write(raw)
    except Exception as error:
        common.complain(error)
        return os.EX_TEMPFAIL
    return os.EX_OK


def _filtered(received: bytes, args: argparse.Namespace) -> bytes:
    from kitcat_mail.daemon.verdict import judge
    from kitcat_mail.deciding import Decider
    from kitcat_mail.message import stamp
    from kitcat_mail.rules import Classifier
    from kitcat_mail.store.journal import Journal, JournalError

    config, mailbox = common.settings(args)
    journal = Journal(config.state, retention_days=config.retention_days) if config else None
    separator = _MBOX_SEPARATOR.match(received)
    assert separator
    raw = received[separator.end() :]
    classifier = Classifier.load(mailbox.rules, only_for=_document(raw))
    verdict = judge(Decider(classifier, mailbox, journal), raw)
    headers = verdict.headers()
    if verdict.entry.folder and not mailbox.shadow:
        headers.append(("X-KitCat-Folder", verdict.entry.folder))
    if journal:
        with suppress(JournalError):
            journal.record([verdict.entry])
    return separator[0] + stamp(raw, headers)


def _document(raw: bytes) -> "Document | None":
    from kitcat_mail.message import analyze, parse

    try:
        return analyze(parse(raw))
    except KeyboardInterrupt:
        raise
    except BaseException:  # `judge` meets the same failure, and sends the mail to the inbox
        return None
