"""The one evaluator: from a message's term counts to the evidence for each category.

Categories are numbered here, hand-written ones first and then by name, which is the order that
breaks ties.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial

import msgspec

from kitcat_mail.message import Counts, Dictionary, Document
from kitcat_mail.rules.confidence import Calibration, Length, calibrate, vote_score
from kitcat_mail.rules.index import UNITS, RuleIndex, WeightTable
from kitcat_mail.rules.model import Kind, Rule, RuleFile, depends_on_length


class Fired(msgspec.Struct, frozen=True, gc=False):
    """An indexed rule, with what the evaluator needs to know of it."""

    rule: Rule
    category: int
    learned: bool
    lane: int
    units: int


class Evidence(msgspec.Struct, frozen=True):
    """What the rules found in one message."""

    counts: Counts
    fired: list[Fired]
    """The rules that fired, except for those in weight tables."""
    scores: dict[int, float]
    """By category, for those with weights or votes to show."""
    log_odds: dict[int, float]


class Evaluator:
    """An immutable index over a set of rule files, safe to share between threads."""

    def __init__(self, files: Sequence[RuleFile]) -> None:
        self._numbers = _number_categories(files)
        self.categories = list({number: name for name, number in self._numbers.items()}.values())
        self._size = size = len(self.categories)
        self.hand_scored = [True] * size
        self._starts = [0] * size
        self._start_rules: dict[int, list[Rule]] = defaultdict(list)
        self._lengths: list[Length | None] = [None] * size
        self._calibrations: dict[int, Calibration] = {}
        self._groups: dict[int, set[int]] = defaultdict(set)
        # A category has two lanes: one for the weights that length scales, one for the rest.
        self._table = WeightTable(2 * size)

        indexed: list[Fired] = []
        for file in sorted(files, key=lambda file: not file.learned):  # a person's settings win
            indexed += self._add(file)
        self._index = RuleIndex([(entry.rule, entry) for entry in indexed])
        self._dictionary = Dictionary(
            {test.term for file in files for rule in file.rules for test in rule.tests}
        )
        self._always_scored = {*self._start_rules, *self._groups, *self._calibrations}
        self._factors = lru_cache(maxsize=1024)(partial(_length_factors, self._lengths))

    def number(self, category: str) -> int | None:
        return self._numbers.get(category)

    def evaluate(self, document: Document) -> Evidence:
        counts = self._dictionary.count(document)
        fired = self._index.fired(counts)
        scores = self._scores(counts, fired)
        log_odds = scores.copy()
        if self._calibrations:
            own = [scores[category] for category in self._calibrations]
            odds = calibrate(own, list(self._calibrations.values()))
            log_odds.update(zip(self._calibrations, odds, strict=True))
        return Evidence(counts, fired, scores, log_odds)

    def fired_rules(
        self, evidence: Evidence, category: int, enough: int | None = None
    ) -> list[tuple[list[Rule], float]]:
        """The category's rules that fired: two lists, each with the factor on its values.

        Negative weights may be left out when there are `enough` without them.
        """
        counts = evidence.counts
        scaled: list[Rule] = []
        fixed: list[Rule] = []
        for negative in (False, True):
            if enough is None or len(scaled) + len(fixed) < enough:
                scaled += self._table.fired(category, counts, negative)
                fixed += self._table.fired(self._size + category, counts, negative)
        fixed += self._start_rules.get(category, ())
        for entry in evidence.fired:
            if entry.category == category:
                (scaled if entry.lane == category else fixed).append(entry.rule)
        return [(scaled, self._factors(counts.distinct_words)[category]), (fixed, 1.0)]

    def _add(self, file: RuleFile) -> list[Fired]:
        """Take a file's settings and single-term weights; return the rules left to index."""
        for name in file.own_categories():
            category = self._numbers[name]
            self._lengths[category] = file.length or self._lengths[category]
            self.hand_scored[category] &= not file.learned
            if file.calibration:
                self._calibrations[category] = file.calibration
        left, weight = [], Kind.WEIGHT
        for rule in file.rules:
            category, tests, units = self._numbers[rule.category], rule.tests, 0
            lane = self._size + category
            if rule.kind is weight:
                if file.length and depends_on_length(tests):
                    lane = category
                if len(tests) == 1 and self._table.add(lane, rule):
                    continue
                units = round(rule.value * UNITS)
                if not tests:
                    self._starts[category] += units
                    self._start_rules[category].append(rule)
                    continue
            elif rule.group is not None:
                self._groups[category].add(rule.group)
            left.append(Fired(rule, category, file.learned, lane, units))
        return left

    def _scores(self, counts: Counts, fired: list[Fired]) -> dict[int, float]:
        sums = list(self._table.totals(counts))
        ballots: dict[int, dict[int, float]] = {category: {} for category in self._groups}
        for entry in fired:
            sums[entry.lane] += entry.units
            if (group := entry.rule.group) is not None:
                ballot = ballots[entry.category]
                ballot[group] = max(entry.rule.value, ballot.get(group, 0.0))
        always, factors = self._always_scored, self._factors(counts.distinct_words)
        parts = zip(self._starts, sums[self._size :], sums, factors, strict=False)
        scores = {
            category: (start + fixed + scaled * factor) / UNITS
            for category, (start, fixed, scaled, factor) in enumerate(parts)
            if scaled or fixed or category in always
        }
        for category, ballot in ballots.items():
            scores[category] += vote_score(sorted(ballot.values()), len(self._groups[category]))
        return scores


def _length_factors(lengths: list[Length | None], distinct_words: int) -> list[float]:
    factors = {length: length.factor(distinct_words) if length else 1.0 for length in {*lengths}}
    return [factors[length] for length in lengths]


def _number_categories(files: Sequence[RuleFile]) -> dict[str, int]:
    """Number every spelling of a category. The last one given for a number is its name.

    A person who writes `billing` means the learned `Billing`; only the trainer, which follows
    the folders, can make two categories that differ in letter case alone.
    """
    learned = {name for file in files if file.learned for name in file.own_categories()}
    by_hand = {name for file in files for name in file.categories()} - learned
    names = {name.casefold(): name for name in [*sorted(by_hand), *sorted(learned)]}
    meant = {spelling: names[spelling.casefold()] for spelling in by_hand}
    order = sorted({*learned, *meant.values()}, key=lambda name: (name in learned, name))
    numbers = {name: number for number, name in enumerate(order)}
    aliases = {spelling: numbers[name] for spelling, name in meant.items() if spelling != name}
    return dict(sorted([*aliases.items(), *numbers.items()], key=lambda item: item[1]))
