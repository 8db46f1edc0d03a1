"""What one training is asked to do."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from kitcat_mail.config import DEFAULT_MAILBOX, Config, Mailbox
from kitcat_mail.learn.options import Options
from kitcat_mail.names import fold_name
from kitcat_mail.store.source import Source
from kitcat_mail.store.sources import open_source
from kitcat_mail.trainer.selection import Selection

Progress = Callable[[str, int, int], None]
"""Told the stage, and how many of how many steps are done."""


def quiet(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Job:
    sources: tuple[str, ...]
    """Paths and IMAP URLs."""
    rules: Path
    options: Options = field(default_factory=Options)
    selection: Selection = field(default_factory=Selection)
    cache: Path | None = None
    mailbox: Mailbox = field(default_factory=lambda: Mailbox(name=DEFAULT_MAILBOX))
    state: Path | None = None
    """Where the daemon's journal is, which tells a person's filing from our own."""
    dry_run: bool = False
    force: bool = False
    discard_edits: bool = False
    unattended: bool = False

    @classmethod
    def of(cls, mailbox: Mailbox, config: Config | None = None) -> Self:
        """The training that a mailbox's settings describe."""
        train = mailbox.train
        return cls(
            sources=train.sources or own_folders(mailbox),
            rules=mailbox.rules,
            options=Options(
                method=train.method,
                max_rules=train.max_rules,
                never=frozenset(train.never),
                trees=train.trees,
                tolerance=train.tolerance,
            ),
            selection=Selection(train.unfiled, train.include, train.exclude, _routed(mailbox)),
            cache=config.state / "cache" if config else _user_cache(),
            mailbox=mailbox,
            state=config.state if config else None,
        )

    @property
    def has_default_sources(self) -> bool:
        return not self.mailbox.train.sources and self.sources == own_folders(self.mailbox)

    def open(self, source: str) -> Source:
        return open_source(source, self.mailbox.imap)


def own_folders(mailbox: Mailbox) -> tuple[str, ...]:
    """Where the daemon files this mailbox's mail, if we can read it there."""
    accounts = [str(place) for place in mailbox.listen if place.is_imap]
    places = [mailbox.deliver] if mailbox.deliver else mailbox.listen
    maildirs = [place.path for place in places if place.scheme == "maildir"]
    # Mail from an account is moved within it, and that may be all the mail there is.
    return (*accounts, *(path for path in maildirs if not accounts or os.path.isdir(path)))


def _routed(mailbox: Mailbox) -> dict[str, str]:
    """A folder teaches the category that is routed to it, unless that is ambiguous."""
    claims = defaultdict(list)
    for category in mailbox.routes:
        claims[fold_name(mailbox.folder_of(category))].append(category)
    return {
        folder: category
        for folder, (category, *rivals) in claims.items()
        if not rivals and fold_name(category) != folder
    }


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kitcat-mail")
