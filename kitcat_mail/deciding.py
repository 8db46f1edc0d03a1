"""One message's decision in one mailbox: its rules, its conversation and its thresholds.

The daemon, `explain`, `sort` and `evaluate --replay` all decide here, so they cannot disagree.
"""

from msgspec import Struct

from kitcat_mail.config import Mailbox
from kitcat_mail.message import Document, printable
from kitcat_mail.rules import Classifier, Decision, Thread
from kitcat_mail.store.journal import Entry, Journal, JournalError
from kitcat_mail.store.threads import Links, find_home_or_hint

_REASONS_KEPT = 5


class Decider(Struct, frozen=True):
    """Safe to share between threads. With no journal, or a broken one, the rules alone decide."""

    classifier: Classifier
    mailbox: Mailbox
    journal: Journal | None

    def decide(self, document: Document, links: Links, now: float) -> Decision:
        return self.classifier.decide(document, self._thread(links, now), self.mailbox.threshold)

    def entry(self, message_id: str, links: Links, decision: Decision, now: float) -> Entry:
        """What the journal should hold once the decision has been carried out."""
        category, runner_up = decision.category, decision.runner_up
        reasons = self.classifier.reasons(decision, limit=_REASONS_KEPT)
        return Entry(
            time=now,
            mailbox=self.mailbox.name,
            message_id=message_id,
            category=category,
            folder=self.mailbox.folder_of(category) if category else None,
            confidence=decision.confidence,
            best=decision.best,
            runner_up=(runner_up, decision.runner_up_confidence) if runner_up else None,
            by_thread=decision.by_thread,
            fingerprint=self.classifier.fingerprint,
            reasons=tuple([(printable(each.path), each.line, each.text) for each in reasons]),
            shadow=self.mailbox.shadow,
            topic=links.topic,
            identity=links.identity,
        )

    def _thread(self, links: Links, now: float) -> Thread | None:
        if not self.journal:
            return None
        try:
            home, hint = find_home_or_hint(self.journal, self.mailbox.name, links, now)
        except JournalError:  # whoever writes the journal next reports it
            return None
        found = home or hint
        return found and Thread(found.category, found.confidence, binding=home is not None)
