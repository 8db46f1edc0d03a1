"""Automatic replies: guards, then limits, then one try. A reply that fails is not sent later."""

from typing import Protocol

from kitcat_mail.config import Mailbox
from kitcat_mail.config.sending import Replies, Reply
from kitcat_mail.daemon.actions import compose
from kitcat_mail.daemon.actions.client import UNCONFIRMED, Client
from kitcat_mail.daemon.actions.guards import objection
from kitcat_mail.daemon.actions.mail import Mail
from kitcat_mail.daemon.actions.template import Facts, Letter
from kitcat_mail.errors import KitcatError
from kitcat_mail.store.journal import DAY, Claim, Journal


class Limits(Protocol):
    def claim_reply(
        self, sender: str, template: str, *, interval: float, hourly_cap: int
    ) -> Claim: ...

    def release_reply(self, sender: str, template: str) -> None: ...


class Responder:
    """The replies of one mailbox."""

    def __init__(self, mailbox: Mailbox, replies: Replies, relay: Client, journal: Journal) -> None:
        self._mailbox, self._relay, self._per_hour = mailbox, relay, replies.per_hour
        routes = mailbox.routes.values()
        self._letters = {route.reply: Letter(route.reply) for route in routes if route.reply}
        self._limits: Limits = _shared_limits(replies) if replies.redis else journal
        authors = [each.author.address for each in self._letters]
        logins = [source.user for source in mailbox.listen if "@" in source.user]
        self._addresses = {address.casefold() for address in authors + logins}

    def objection(self, settings: Reply, mail: Mail) -> str | None:
        ours = self._addresses | {address.casefold() for address in mail.envelope.recipients}
        # A pattern that accepts any domain says nothing about who we are.
        patterns = [each for each in self._mailbox.accept if each.rpartition("@")[2] != "*"]

        def is_ours(address: str) -> bool:
            return address.casefold() in ours or any(each.matches(address) for each in patterns)

        return objection(mail, _target(settings, mail), is_ours)

    def reply(self, settings: Reply, mail: Mail) -> str:
        """Reply if that is allowed, and say what happened."""
        if reason := self.objection(settings, mail):
            return f"not replied: {reason}"
        target = _target(settings, mail)
        subject, text = self._letters[settings].write(_facts(settings, mail, target))
        content = compose.reply(mail.message, settings.author, target, subject, text)
        # The claim comes first, so a crash loses a reply rather than repeating it.
        claim = (target, self._identity(settings))
        interval = settings.days * DAY
        answer = self._limits.claim_reply(*claim, interval=interval, hourly_cap=self._per_hour)
        if answer is not Claim.GRANTED:
            return f"not replied: {answer.value}"
        (verdict,) = self._relay.send(settings.sender or "", [target], content)
        if verdict.ok:
            return f"replied with {settings.template.name}"
        if verdict != UNCONFIRMED:
            self._limits.release_reply(*claim)
        return f"not replied: {verdict}".replace(target, "the sender")  # whom the log never names

    def _identity(self, settings: Reply) -> str:
        """The same on each daemon that shares the limits, wherever it keeps its files."""
        path = settings.template
        namesakes = {each.template for each in self._letters if each.template.name == path.name}
        return f"{settings.author.address} {path if len(namesakes) > 1 else path.name}"


def _target(settings: Reply, mail: Mail) -> str:
    asked = mail.message.addresses("reply-to") if settings.use_reply_to else []
    return asked[0] if asked else mail.envelope.sender  # RFC 3834 section 4


def _facts(settings: Reply, mail: Mail, target: str) -> Facts:
    recipient = next(iter(mail.envelope.recipients), settings.author.address)
    facts = (mail.message.subject, target, recipient, mail.category, mail.message.message_id)
    return Facts(*map(compose.one_line, facts))


def _shared_limits(replies: Replies) -> Limits:
    try:
        from kitcat_mail.daemon.actions.shared_limits import SharedLimits
    except ModuleNotFoundError:
        raise KitcatError("'replies: redis' needs the Python package 'redis'") from None
    try:
        return SharedLimits(replies)
    except ValueError as error:
        raise KitcatError(f"the URL in 'replies: redis' is wrong: {error}") from None
