"""What a configuration holds: the daemon's own settings, and one or more mailboxes."""

from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec

from kitcat_mail.config.endpoint import Endpoint
from kitcat_mail.config.imap import Imap
from kitcat_mail.config.sending import Forward, Relay, Replies, Reply, UserName
from kitcat_mail.config.server import LOOPBACK, HttpAddress, Limits, Network, Tls
from kitcat_mail.config.training import Training
from kitcat_mail.config.values import Confidence, Duration, Section, is_address, with_ascii_domain
from kitcat_mail.errors import KitcatError, suggest
from kitcat_mail.names import fold_name
from kitcat_mail.rules import DEFAULT_MIN_CONFIDENCE, check_category

DEFAULT_MAILBOX = "default"


class FolderName(str):
    @classmethod
    def parse(cls, text: str, base: Path) -> Self:
        return cls(check_category(text, "folder"))


class RecipientPattern(str):
    """An address in which `*` stands for any text."""

    @classmethod
    def parse(cls, text: str, base: Path) -> Self:
        # A pattern that nothing can match would have all mail refused.
        if text != "*" and not is_address(text):
            raise ValueError('write addresses or patterns as in [me@example.net, "*@example.org"]')
        return cls(text.casefold())

    def matches(self, address: str) -> bool:
        # These route mail onwards, so `victim%elsewhere@example.org` is not one of ours.
        if "*" in self and (address.count("@") > 1 or "%" in address or "!" in address):
            return False
        address, pattern = address.casefold(), self.replace("[", "[[]")
        return fnmatchcase(address, pattern) or fnmatchcase(
            with_ascii_domain(address), with_ascii_domain(pattern)
        )


class Route(Section, frozen=True, kw_only=True):
    """What happens to the mail of one category."""

    SHORT = "folder"

    folder: FolderName | None = None  # None: the folder of the category's name
    forward: Forward | None = None
    reply: Reply | None = None
    keep: bool = True
    min_confidence: Confidence | None = None  # None: the mailbox's

    def __post_init__(self) -> None:
        if not self.keep and not self.forward:
            raise ValueError("'keep: false' without 'forward' would lose mail")


_PLAIN_ROUTE = Route()


class Mailbox(Section, frozen=True, kw_only=True, dict=True):
    """One set of rules, with the mail that it sorts and the place where that goes."""

    name: str
    listen: tuple[Endpoint, ...] = ()
    """Its own maildirs and IMAP folders."""
    accept: tuple[RecipientPattern, ...] = ()
    rules: Path = Path("rules")
    deliver: Endpoint | None = None
    deliver_to: UserName | None = None
    """The recipient at the destination, in place of the envelope's."""
    relay: Relay | None = None
    min_confidence: Confidence = DEFAULT_MIN_CONFIDENCE
    shadow: bool = False
    routes: dict[str, Route] = {}  # noqa: RUF012 (msgspec copies it)
    train: Training = Training()
    imap: Imap = Imap()

    def accepts(self, address: str) -> bool:
        if not self.accept:
            return True
        plain, patterns = self._accepted
        return with_ascii_domain(address.casefold()) in plain or any(
            pattern.matches(address) for pattern in patterns
        )

    @cached_property
    def _accepted(self) -> tuple[set[str], set[RecipientPattern]]:
        """A site may list thousands of addresses, so only wildcards are tried in turn."""
        patterns = {each for each in self.accept if "*" in each or "?" in each}
        return set(map(with_ascii_domain, {*self.accept} - patterns)), patterns

    def route(self, category: str) -> Route:
        """The category's route, whose name may differ in letter case."""
        if category in self.routes or not self.routes:
            return self.routes.get(category, _PLAIN_ROUTE)
        folded = fold_name(category)
        alike = (route for name, route in self.routes.items() if fold_name(name) == folded)
        return next(alike, _PLAIN_ROUTE)

    def folder_of(self, category: str) -> str:
        return str(self.route(category).folder or category)

    def threshold(self, category: str) -> float:
        """The confidence that it takes to file a message under the category."""
        own = self.route(category).min_confidence
        return self.min_confidence if own is None else own


class Config(Section, frozen=True, kw_only=True):
    path: Path
    mailboxes: dict[str, Mailbox]
    listen: tuple[Endpoint, ...] = ()
    """The SMTP and LMTP listeners, which all mailboxes share."""
    state: Path = Path("var")
    workers: Annotated[int, msgspec.Meta(ge=1, le=256)] | None = None  # None: by the cores
    hostname: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9._-]{1,255}\Z")] | None = None
    allow: tuple[Network, ...] = LOOPBACK
    tls: Tls | None = None
    limits: Limits = Limits()
    metrics: HttpAddress | None = None
    log: Literal["text", "json"] = "text"
    retention_days: Duration = 90
    replies: Replies = Replies()

    @property
    def delivers(self) -> bool:
        """Whether mail that comes by SMTP or LMTP has anywhere to go."""
        return any(mailbox.deliver for mailbox in self.mailboxes.values())

    def mailbox(self, name: str | None = None) -> Mailbox:
        """The mailbox that a command was asked for. With only one, no name is needed."""
        if name is None and len(self.mailboxes) == 1:
            return next(iter(self.mailboxes.values()))
        if name in self.mailboxes:
            return self.mailboxes[name]
        problem = f"no mailbox '{name}'" if name else "several mailboxes, so give --mailbox"
        raise KitcatError(f"{self.path} has {problem} ({suggest(name or '', self.mailboxes)})")
