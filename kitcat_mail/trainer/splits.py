"""Divides sorted mail into what rules learn from and what they are tested on."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

from kitcat_mail.errors import KitcatError
from kitcat_mail.trainer.mail import Mail

TOO_LITTLE = "too few different messages to hold any out and learn from the rest; give --test"
_UNFAIR = "the test mail is all of one folder, or mostly of new ones, so the figures say little"

_HELD_OUT_SHARE = 0.2
_FOLDS = 5
_DATED_SHARE = 0.9
_SMALLEST_HOLD_OUT = 20


class Plan(NamedTuple):
    name: str
    description: str
    rounds: list[tuple[list[Mail], list[Mail]]]
    """What to learn from, and what to test on."""
    doubts: Sequence[str] = ()
    """Why its figures may mislead."""


def everything(mail: list[Mail]) -> Plan:
    return Plan("everything", f"Tested existing rules on {len(mail):,} messages.", [([], mail)])


def given(train: list[Mail], test: list[Mail]) -> Plan:
    text = f"Learned from {len(train):,} messages and tested on {len(test):,}"
    learned = {message.key for message in train}
    if not (shared := sum(message.key in learned for message in test)):
        return Plan("test", f"{text} others.", [(train, test)])
    doubt = f"the rules learned from {shared:,} of the test messages, which flatters the figures"
    return Plan("test", f"{text}.", [(train, test)], [doubt])


def choose(mail: list[Mail]) -> Plan:
    """Hold out the newest mail, which is the truest test, if dates and numbers allow it."""
    plan = hold_out(mail)
    ((_, newest),) = plan.rounds
    if is_dated(mail) and len(newest) >= _SMALLEST_HOLD_OUT and not plan.doubts:
        return plan
    return cross_validate(mail, _FOLDS)


def hold_out(mail: list[Mail]) -> Plan:
    """Test on the newest part of mail that is in order. Copies stay together."""
    cut = len(mail) - max(1, round(len(mail) * _HELD_OUT_SHARE))
    while cut > 0 and mail[cut - 1].key == mail[cut].key:
        cut -= 1
    older, newest = mail[:cut], mail[cut:]
    text = f"Learned from the oldest {cut:,} messages and tested on the newest {len(newest):,}."
    if not is_dated(mail):
        text = f"Learned from {cut:,} messages and tested on {len(newest):,} others."
    doubts = [] if _is_fair(older, newest) else [_UNFAIR]
    return Plan("hold-out", text, [(older, newest)], doubts)


def cross_validate(mail: Sequence[Mail], folds: int) -> Plan:
    """Deal each folder's mail evenly into folds. Messages that read the same stay together."""
    alike = defaultdict(list)
    for message in mail:
        alike[hash((*message.document.words(), *message.document.fields))].append(message)
    parts: list[list[Mail]] = [[] for _ in range(min(folds, len(alike)))]
    if len(parts) < 2:
        raise KitcatError(TOO_LITTLE)
    groups = sorted(alike.values(), key=lambda group: (sorted(group[0].labels), group[0].key))
    for part, group in zip(cycle(parts), groups):
        part += group
    rounds = [([m for other in parts if other is not part for m in other], part) for part in parts]
    text = f"Cross-validated {len(mail):,} messages in {len(parts)} folds."
    return Plan("cross-validation", text, rounds)


def is_dated(mail: Sequence[Mail]) -> bool:
    return sum(message.date is not None for message in mail) >= _DATED_SHARE * len(mail)


def _is_fair(older: Sequence[Mail], newest: Sequence[Mail]) -> bool:
    """Dates say nothing if they run folder by folder, as when an export has written them."""
    known = {label for message in older for label in message.labels}
    varied = len({message.labels for message in newest}) > 1
    return varied and sum(message.labels <= known for message in newest) * 2 > len(newest)
