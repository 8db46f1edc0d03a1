"""Adjusts weighted rules to a little new mail, in a fraction of the time that learning takes.

The memo holds the rules of the last full training and names the mail behind them. The weights
move just enough to sort the mail that has been added or refiled since, while a sample of the rest
holds them in place. Every adjustment starts from the memo's rules, so errors do not pile up, and
once much has changed the mailbox is learned afresh.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec
import numpy as np
from msgspec.structs import replace

from kitcat_mail import __version__
from kitcat_mail.learn.dataset import Row, build_dataset
from kitcat_mail.learn.features import build_features
from kitcat_mail.learn.model import Draft
from kitcat_mail.learn.options import Options
from kitcat_mail.learn.weighing import Lesson, weigh
from kitcat_mail.learn.weighted import MARGIN, MAX_RULES, WeightedRules
from kitcat_mail.learn.writing import write_files
from kitcat_mail.message import ANALYZER_VERSION
from kitcat_mail.message.dictionary import key
from kitcat_mail.rules import Classifier, Kind, Rule, RuleFile

LARGE_MAILBOX = 5000  # messages; a smaller one is quick to learn afresh
_MOST_CHANGE = 0.05  # of the mailbox
_MOST_CHANGE_IN_A_FOLDER, _FEW = 0.25, 20  # share; messages
_ANCHORS = 600
_EMPHASIS = 3.0  # about what the newest mail gets in a full training

_Key = tuple[int, tuple[str, ...], float]


class Memo(msgspec.Struct, frozen=True):
    recipe: str
    files: list[RuleFile]
    rows: list[tuple[_Key, bool | None]]
    """With whether the row was sorted rightly, if it was held out."""


def make_memo(
    rows: list[Row], verdicts: dict[int, bool], files: list[RuleFile], options: Options
) -> bytes:
    """The verdicts go by place among the examples."""
    if len(rows) < LARGE_MAILBOX or options.method != "weighted" or options.max_rules:
        return b""
    known = [(_key(row), verdicts.get(row.places[0])) for row in rows]
    return msgspec.msgpack.encode(Memo(_recipe(options), files, known))


def adjust(
    saved: bytes, rows: list[Row], options: Options
) -> tuple[list[RuleFile], dict[int, bool]] | None:
    """The files and the held-out verdicts, or None if the mail must be learned afresh."""
    try:
        memo = msgspec.msgpack.decode(saved, type=Memo)
    except (msgspec.DecodeError, ValueError):  # in msgspec 0.19, one is not the other
        return None
    known = dict(memo.rows)
    if memo.recipe != _recipe(options) or _much_has_changed({*known}, {*map(_key, rows)}):
        return None
    verdicts = {
        place: right
        for row in rows
        if (right := known.get(_key(row))) is not None
        for place in row.places
    }
    fresh = [row for row in rows if _key(row) not in known]
    if not fresh:
        return memo.files, verdicts

    anchors = _sample([row for row in rows if _key(row) in known], len(memo.files))
    data = build_dataset(sorted(fresh + anchors, key=_key), options.never)
    classifier = Classifier(memo.files)
    scored = [classifier.scores(row.document) for row in data.rows]
    before = np.array([[scores.get(name, 0) for name in data.categories] for scores in scored])
    is_fresh = np.array([_key(row) not in known for row in data.rows])
    seen = {digest for digest, _, _ in known}
    for number, row in enumerate(data.rows):
        if row.labels and row.digest not in seen:
            right = bool(data.members[number, before[number].argmax()])
            verdicts.update(dict.fromkeys(row.places, right))

    # An anchor asks only to do no worse than it did.
    shortfalls = 1 - np.where(data.members, before, -before) / MARGIN
    margins = np.where(is_fresh[:, None], shortfalls, np.minimum(shortfalls, 0))
    lesson = Lesson(data.members, data.weights, _EMPHASIS, margins)
    length = memo.files[0].length
    assert length
    features = build_features(data.tests, [], length)
    found = weigh(features, lesson, np.zeros(margins.shape, np.float32), MAX_RULES, passes=2)
    draft = Draft(WeightedRules(data, features, length, found).clauses(), Kind.WEIGHT)
    changes = write_files(data, draft, options.method)
    return [_add(*pair) for pair in zip(memo.files, changes, strict=True)], verdicts


def _key(row: Row) -> _Key:
    return row.digest, row.labels, row.weight


def _recipe(options: Options) -> str:
    settings = options.method, options.max_rules, sorted(options.never)
    return repr((__version__, ANALYZER_VERSION, *settings))


def _much_has_changed(before: set[_Key], now: set[_Key]) -> bool:
    def sizes(keys: Iterable[_Key]) -> Counter[str]:
        return Counter(label for _, labels, _ in keys for label in labels)

    changed, folders = before ^ now, sizes(before)
    return (
        len(changed) > _MOST_CHANGE * len(before)
        or folders.keys() != sizes(now).keys()
        or any(
            count > max(_FEW, _MOST_CHANGE_IN_A_FOLDER * folders[label])
            for label, count in sizes(changed).items()
        )
    )


def _sample(rows: list[Row], categories: int) -> list[Row]:
    """Some rows of every category, and of the mail in none."""
    room: dict[str, int] = defaultdict(lambda: 1 + _ANCHORS // categories)
    sample = []
    for row in rows:
        labels = row.labels or ("",)
        if any(room[label] > 0 for label in labels):
            sample.append(row)
            for label in labels:
                room[label] -= 1
    return sample


def _add(file: RuleFile, changes: RuleFile) -> RuleFile:
    """Add the weights of one file to those of another. New rules go last."""
    pending = {_meaning(rule): rule for rule in changes.rules}
    rules = []
    for rule in file.rules:
        if len(rule.tests) <= 1 and (change := pending.pop(_meaning(rule), None)):
            rule = replace(rule, value=round(rule.value + change.value, 2))
        rules.append(rule)
    rules += [replace(rule, comment="from recent mail") for rule in pending.values()]
    return replace(file, rules=tuple(rules))


def _meaning(rule: Rule) -> tuple[str, int] | None:
    """The same for `refund~` and `refunds~`."""
    return (key(rule.tests[0].term), rule.tests[0].low) if rule.tests else None
