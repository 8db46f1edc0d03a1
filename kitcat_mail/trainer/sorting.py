"""Applies the rules to mail that is already in a folder. Nothing here can forward or reply.

The moves are written down before the first is made, so a sort that was cut short can be undone
too. They go into the journal as our own filings, so that the trainer does not learn from them.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from kitcat_mail.config import Mailbox
from kitcat_mail.deciding import Decider
from kitcat_mail.names import plain_name
from kitcat_mail.rules import Classifier
from kitcat_mail.store import journal as records
from kitcat_mail.store.database import BATCH
from kitcat_mail.store.journal import Journal, scratch_journal
from kitcat_mail.store.source import Entry, Folder
from kitcat_mail.store.threads import find_home, forget_homes
from kitcat_mail.trainer.job import Progress, quiet
from kitcat_mail.trainer.mail import Mail, by_age, read_mail
from kitcat_mail.trainer.sort_places import Place


class Verdict(NamedTuple):
    entry: Entry
    mail: Mail
    decision: records.Entry


@dataclass
class Plan:
    folder: Folder
    moves: dict[str, list[Verdict]] = field(default_factory=lambda: defaultdict(list))
    """By the folder that they go to, oldest first."""
    unsure: int = 0
    at_home: int = 0
    put_by_people: int = 0


def plan_sort(
    folder: Folder,
    classifier: Classifier,
    mailbox: Mailbox,
    journal: Journal | None,
    progress: Progress = quiet,
) -> Plan:
    """Decide on each message, and change nothing."""
    plan, here = Plan(folder), plain_name(folder.name)
    entries, found, messages = folder.entries(), [], []
    for done, (entry, raw) in enumerate(folder.read(entries), 1):
        found.append((entry, read_mail(raw)))
        progress("Reading", done, len(entries))
    identities = (mail.links.identity for _, mail in found)
    filings = journal.filings(mailbox.name, identities) if journal else {}
    for entry, mail in found:
        ours = filings.get(mail.links.identity)
        if ours and ours.folder and plain_name(ours.folder) != here:
            plan.put_by_people += 1
        else:
            messages.append((entry, mail))
    messages.sort(key=lambda message: by_age(message[1]))
    decider = Decider(classifier, replace(mailbox, shadow=False), journal)
    for verdict in _decide(messages, decider, here):
        target = verdict.decision.folder
        if target is None:
            plan.unsure += 1
        elif plain_name(target) == here:
            plan.at_home += 1
        else:
            plan.moves[target].append(verdict)
    return plan


def carry_out(plan: Plan, place: Place, mailbox: Mailbox, journal: Journal | None) -> None:
    now = time.time()
    if journal:
        journal.check()
    moves = {
        target: move
        for target, verdicts in plan.moves.items()
        if (move := place.mover.plan(plan.folder, [each.entry for each in verdicts], target))
    }
    if moves:
        place.remember(now, list(moves.values()))
    for target, move in moves.items():
        place.mover.carry_out(move)
        if journal:
            _record(plan.moves[target], now, mailbox, journal)


def undo(place: Place, mailbox: Mailbox, journal: Journal | None) -> tuple[int, int]:
    """Take back the latest sort. Returns how many messages went back, of how many it moved."""
    when, moves = place.recall()
    if journal:  # first, or the trainer could take their return for corrections
        journal.retract(mailbox.name, when)
    returned = sum(place.mover.undo(move) for move in moves)
    place.forget()
    return returned, sum(map(len, moves))


def _record(moved: list[Verdict], now: float, mailbox: Mailbox, journal: Journal) -> None:
    for start in range(0, len(moved), BATCH):
        journal.record(
            replace(decision, time=now, already_read=entry.seen or entry.answered)
            for entry, _, decision in moved[start : start + BATCH]
        )
    forget_homes(journal, mailbox.name, (each.mail.links for each in moved))


def _decide(messages: list[tuple[Entry, Mail]], decider: Decider, here: str) -> Iterator[Verdict]:
    """A reply follows the earlier messages of this sort, which only a scratch journal knows of."""
    mailbox = decider.mailbox
    with scratch_journal() as scratch:
        within_sort = Decider(decider.classifier, mailbox, scratch)
        for entry, mail in messages:
            now = mail.date or entry.arrived or 0.0
            follows = find_home(scratch, mailbox.name, mail.links, now)
            chosen = within_sort if follows and not _placed(decider, mail, now, here) else decider
            decision = chosen.decide(mail.document, mail.links, now)
            record = chosen.entry(mail.message_id, mail.links, decision, now)
            scratch.record([record])
            yield Verdict(entry, mail, record)


def _placed(decider: Decider, mail: Mail, now: float, here: str) -> bool:
    """Whether a person has put the conversation somewhere other than the folder being sorted."""
    mailbox = decider.mailbox
    home = decider.journal and find_home(decider.journal, mailbox.name, mail.links, now)
    if not (home and home.by_person):
        return False
    return home.category is None or plain_name(mailbox.folder_of(home.category)) != here
