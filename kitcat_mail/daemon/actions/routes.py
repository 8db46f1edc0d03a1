"""What a mailbox's routes do beyond filing. The pipeline forwards, delivers, then replies.

Each call returns notes for the log. A note starts with "forwarded", "not forwarded", "replied",
"not replied" or "would".
"""

from msgspec.structs import replace

from kitcat_mail.config import Mailbox
from kitcat_mail.config.sending import REPLY_MIN_CONFIDENCE, Forward, Replies, Reply
from kitcat_mail.config.values import Address
from kitcat_mail.daemon.actions.client import Client
from kitcat_mail.daemon.actions.forward import Forwarded, forward
from kitcat_mail.daemon.actions.mail import Mail
from kitcat_mail.message import printable
from kitcat_mail.store.journal import Journal

RELAY_TIMEOUT = 60


class Actions:
    """For a mailbox with a relay. Raises KitcatError if a template has a mistake."""

    def __init__(self, mailbox: Mailbox, journal: Journal, replies: Replies) -> None:
        assert mailbox.relay
        self._mailbox, self._journal = mailbox, journal
        self._relay = Client(mailbox.relay.url, RELAY_TIMEOUT, mailbox.relay)
        if any(route.reply for route in mailbox.routes.values()):
            from kitcat_mail.daemon.actions.reply import Responder  # Jinja2 is slow to import

            self._responder = Responder(mailbox, replies, self._relay, journal)

    @property
    def problem(self) -> str:
        return self._relay.problem

    def forward(self, mail: Mail) -> Forwarded:
        if not (settings := self._due_forward(mail)):
            return Forwarded(retry=False, keep=True, notes=[])
        if settings.attach and not settings.sender:
            settings = replace(settings, sender=self._own_address(mail))
        outcome = forward(settings, mail, self._relay, self._journal)
        return outcome._replace(keep=outcome.keep or self._mailbox.route(mail.category).keep)

    def reply(self, mail: Mail) -> list[str]:
        if not (settings := self._due_reply(mail)):
            return []
        try:
            return [self._responder.reply(settings, mail)]
        except Exception as error:  # the message is delivered, and nothing may undo that
            return [f"not replied: {printable(str(error))}"]

    def preview(self, mail: Mail) -> list[str]:
        """What `forward` and `reply` would do, limits aside. Nothing is sent or recorded."""
        notes = []
        if forwarding := self._due_forward(mail):
            notes.append(f"would forward to {', '.join(forwarding.to)}")
        if settings := self._due_reply(mail):
            reason = self._responder.objection(settings, mail)
            name = settings.template.name
            notes.append(f"would not reply: {reason}" if reason else f"would reply with {name}")
        return notes

    def close(self) -> None:
        self._relay.close()

    def _own_address(self, mail: Mail) -> Address | None:
        """The recipient, or else what the settings call us: stored mail may lack Delivered-To."""
        accounts = [source.user for source in self._mailbox.listen]
        names = [*mail.envelope.recipients, *accounts, *self._mailbox.accept]
        return next((Address(name) for name in names if "@" in name and "*" not in name), None)

    def _due_forward(self, mail: Mail) -> Forward | None:
        settings = self._mailbox.route(mail.category).forward
        default = self._mailbox.threshold(mail.category)
        return settings if settings and _is_sure(mail, settings.min_confidence, default) else None

    def _due_reply(self, mail: Mail) -> Reply | None:
        settings = self._mailbox.route(mail.category).reply
        default = max(REPLY_MIN_CONFIDENCE, self._mailbox.threshold(mail.category))
        return settings if settings and _is_sure(mail, settings.min_confidence, default) else None


def _is_sure(mail: Mail, threshold: float | None, default: float) -> bool:
    return mail.confidence >= (default if threshold is None else threshold)
