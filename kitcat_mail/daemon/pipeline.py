"""The one way that every message takes: decide, forward, deliver, record, reply, log.

It blocks, any number of threads may call it, and it never raises. A message that cannot be
classified goes to the inbox. Any other fault of ours is a 4xx, so that the sender tries again.
"""

import errno
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from kitcat_mail.config import Config, Mailbox
from kitcat_mail.daemon.actions.mail import Mail
from kitcat_mail.daemon.destinations import MaildirDestination, destination_of
from kitcat_mail.daemon.envelope import DELIVERED, NO_SPACE, TRY_LATER, Destination, Envelope, Reply
from kitcat_mail.daemon.outcome import Outcome, Tally
from kitcat_mail.daemon.recorder import Recorder
from kitcat_mail.daemon.verdict import judge
from kitcat_mail.deciding import Decider
from kitcat_mail.errors import KitcatError
from kitcat_mail.message import stamp
from kitcat_mail.rules import Classifier
from kitcat_mail.store.journal import Journal

if TYPE_CHECKING:
    from kitcat_mail.daemon.actions.next_hop import NextHop
    from kitcat_mail.daemon.actions.routes import Actions

log = logging.getLogger(__name__)

MAX_HOPS = 100  # RFC 5321 section 6.3

_LOOP = Reply(554, "5.4.6 Too many hops: this message is in a loop")
_CANNOT_FORWARD = Reply(451, "4.4.0 Cannot forward now, try again later")
# A folder that fails so will fail until the sender gives up, while the inbox may work.
_UNUSABLE_FOLDER = {errno.ENAMETOOLONG, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EEXIST}


class _Desk(NamedTuple):
    """All that one mailbox sorts with. A message keeps the desk that it started at."""

    mailbox: Mailbox
    decider: Decider
    destination: "MaildirDestination | NextHop | None"
    actions: "Actions | None"

    @property
    def outlets(self) -> "list[MaildirDestination | NextHop | Actions]":
        return [each for each in (self.destination, self.actions) if each]

    def close(self) -> None:
        """Ends idle connections only, so messages that are under way are not disturbed."""
        for outlet in self.outlets:
            outlet.close()


class Pipeline:
    def __init__(self, config: Config, classifiers: Mapping[Path, Classifier]) -> None:
        """`classifiers` has the rules of each mailbox, by their directory."""
        self.journal = Journal(config.state, retention_days=config.retention_days)
        self.tally = Tally()
        self._desks: dict[str, _Desk] = {}
        self.configure(config, classifiers)
        self.recorder = Recorder(self.journal)

    def configure(self, config: Config, classifiers: Mapping[Path, Classifier]) -> None:
        """Change over at once, or raise KitcatError and change nothing."""
        desks = {
            name: _Desk(
                mailbox,
                self._decider_of(mailbox, classifiers),
                destination_of(mailbox),
                self._actions_of(mailbox, config),
            )
            for name, mailbox in config.mailboxes.items()
        }
        replaced, self._desks, self.config = self._desks, desks, config
        for desk in replaced.values():
            desk.close()

    def change_rules(self, classifiers: Mapping[Path, Classifier]) -> None:
        self._desks = {
            name: desk._replace(decider=self._decider_of(desk.mailbox, classifiers))
            for name, desk in self._desks.items()
        }

    def mailbox(self, name: str) -> Mailbox:
        return self._desks[name].mailbox

    @property
    def problems(self) -> list[str]:
        """With the journal, the relay or the next server; empty for each that is well."""
        outlets = [outlet for desk in self._desks.values() for outlet in desk.outlets]
        return [each.problem for each in (self.recorder, *outlets)]

    def close(self) -> None:
        for desk in self._desks.values():
            desk.close()
        self.recorder.close()
        self.journal.close()

    def sort(
        self, name: str, envelope: Envelope, raw: bytes, destination: Destination | None = None
    ) -> list[Reply]:
        """Take a message through one mailbox, to the given destination or else to its own."""
        outcome = Outcome(name, len(raw), time.perf_counter())
        try:
            self._sort(self._desks[name], envelope, raw, destination, outcome)
        except Exception as error:
            if not isinstance(error, OSError | KitcatError):
                log.exception("a fault in kitcat-mail")
            outcome.notes.append(str(error))
            full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            # Once a message is delivered, a 4xx would only bring a second copy.
            outcome.replies = outcome.replies or envelope.to_all(NO_SPACE if full else TRY_LATER)
        try:
            outcome.report(self.tally)
        except Exception:
            log.exception("a fault in kitcat-mail")
        return outcome.replies

    def _sort(
        self,
        desk: _Desk,
        envelope: Envelope,
        raw: bytes,
        destination: Destination | None,
        outcome: Outcome,
    ) -> None:
        destination = destination or desk.destination
        if destination is None:
            raise KitcatError("this mailbox has no 'deliver'")
        verdict = judge(desk.decider, raw, self.recorder.settle)
        entry, message, failure = verdict
        outcome.entry = entry
        outcome.notes += [failure] if failure else []
        looping = message and len(message.headers.get("received", ())) >= MAX_HOPS
        if looping and envelope.received:
            outcome.replies = envelope.to_all(_LOOP)
            return
        trace = [("Received", envelope.received)] if envelope.received else []
        stamped = stamp(raw, trace + verdict.headers())

        actions, mail, keep = desk.actions, None, True
        if actions and message and entry.best and not looping:
            mail = Mail(envelope, raw, stamped, message, entry.best, entry.confidence)
            if entry.shadow:
                outcome.notes += actions.preview(mail)
            else:
                retry, keep, notes = actions.forward(mail)
                outcome.notes += notes
                if retry:
                    outcome.replies = envelope.to_all(_CANNOT_FORWARD)
                    return
        if keep:
            outcome.replies = _deliver(destination, envelope, stamped, outcome)
        else:
            outcome.kept, outcome.entry = False, replace(entry, folder=None)
            outcome.replies = envelope.to_all(DELIVERED)
        if any(reply.ok for reply in outcome.replies):
            self.recorder.add(outcome.entry)
            if actions and mail and not entry.shadow:
                outcome.notes += actions.reply(mail)

    def _decider_of(self, mailbox: Mailbox, classifiers: Mapping[Path, Classifier]) -> Decider:
        return Decider(classifiers[mailbox.rules], mailbox, self.journal)

    def _actions_of(self, mailbox: Mailbox, config: Config) -> "Actions | None":
        if not any(route.forward or route.reply for route in mailbox.routes.values()):
            return None
        from kitcat_mail.daemon.actions.routes import Actions  # smtplib is slow to import

        return Actions(mailbox, self.journal, config.replies)


def _deliver(
    destination: Destination, envelope: Envelope, content: bytes, outcome: Outcome
) -> list[Reply]:
    assert outcome.entry
    folder = None if outcome.entry.shadow else outcome.entry.folder
    try:
        return destination.deliver(envelope, content, folder)
    except OSError as error:
        if folder is None or error.errno not in _UNUSABLE_FOLDER:
            raise
        outcome.notes.append(f"cannot use the folder {folder}: {error.strerror}")
        outcome.entry = replace(outcome.entry, folder=None)
        return destination.deliver(envelope, content, None)
