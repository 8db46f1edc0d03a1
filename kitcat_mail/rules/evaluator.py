"""The one evaluator: from a message's term counts to the evidence for each category.

Categories are numbered here, hand-written ones first and then by name, which is the order that
breaks ties.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import filterfalse

import msgspec

from kitcat_mail.message import Dictionary, Document
from kitcat_mail.rules.confidence import Calibration, Length, calibrate, vote_score
from kitcat_mail.rules.index import UNITS, Counts, RuleIndex, Terms, WeightTable
from kitcat_mail.rules.model import Kind, Rule, RuleFile, depends_on_length


class Fired(msgspec.Struct, frozen=True, gc=False):
    """An indexed rule, with what the evaluator needs to know of it."""

    rule: Rule
    category: int
    learned: bool
    scaled: bool
    units: int


class Evidence(msgspec.Struct, frozen=True):
    """What the rules found in one message."""

    document: Document
    owner: object
    """Stands for the evaluator whose terms were counted."""
    counts: Counts
    distinct_words: int
    fired: list[Fired]
    """The rules that fired, except for those in weight tables."""
    scores: dict[int, float]
    """By category, for those with weights or votes to show."""

    def __eq__(self, other: object) -> bool:
        """Equal rules reach equal decisions, whichever evaluator holds them."""
        return isinstance(other, Evidence) and (self.document, self.scores) == (
            other.document,
            other.scores,
        )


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
        self._identity, terms = object(), Terms()
        self._table = WeightTable(size, terms)

        indexed: list[Fired] = []
        for file in sorted(files, key=lambda file: not file.learned):  # a person's settings win
            indexed += self._add(file)
        self._index = RuleIndex([(entry.rule, entry) for entry in indexed], terms)
        self._dictionary = Dictionary(terms)
        self._optional = {*range(size)} - {*self._start_rules, *self._groups, *self._calibrations}
        lines = {*self._calibrations.values()}
        self._calibration_keeps_order = len(lines) == 1 and lines.pop().keeps_order()
        self._factors = lru_cache(maxsize=1024)(partial(_length_factors, self._lengths))

    def number(self, category: str) -> int | None:
        return self._numbers.get(category)

    def evaluate(self, document: Document) -> Evidence:
        counts, distinct_words = self._dictionary.count(document)
        fired = self._index.fired(counts)
        scores = self._scores(counts, distinct_words, fired)
        return Evidence(document, self._identity, counts, distinct_words, fired, scores)

    def likeliest(self, evidence: Evidence, count: int) -> list[tuple[int, float]]:
        """That many categories, at least two, each with its log odds. Ties go by number."""
        scores, lines = evidence.scores, self._calibrations
        # The scores are in order of number, and the sort is stable.
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        calibrated = list(filter(lines.__contains__, ranked))
        if self._calibration_keeps_order:  # as after any training
            del calibrated[count:]
        odds = calibrate([(scores[category], lines[category]) for category in calibrated])
        found = list(zip(calibrated, odds, strict=True))
        found += [(each, scores[each]) for each in filterfalse(lines.__contains__, ranked)]
        return sorted(found, key=lambda each: (-each[1], each[0]))[:count]

    def fired_rules(
        self, evidence: Evidence, category: int, enough: int | None = None
    ) -> list[tuple[Rule, float]]:
        """The category's rules that fired, each with its confidence or its weight as scaled.

        A weight may be left out if `enough` others are stronger.
        """
        if evidence.owner is not self._identity:  # it came from another process, or older rules
            evidence = self.evaluate(evidence.document)
        factor = self._factors(evidence.distinct_words)[category]
        scaled, fixed = self._table.fired(category, evidence.counts, False, enough)
        if enough is None or len(scaled) + len(fixed) < enough:
            against = self._table.fired(category, evidence.counts, True, enough)
            scaled, fixed = scaled + against[0], fixed + against[1]
        fixed += self._start_rules.get(category, ())
        found = [(rule, rule.value * factor) for rule in scaled]
        found += [(rule, rule.value) for rule in fixed]
        for entry in evidence.fired:
            if entry.category == category:
                found.append((entry.rule, entry.rule.value * (factor if entry.scaled else 1)))
        return found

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
            scaled = False
            if rule.kind is weight:
                scaled = file.length is not None and depends_on_length(tests)
                if len(tests) == 1 and self._table.add(self._table.lane(category, scaled), rule):
                    continue
                units = round(rule.value * UNITS)
                if not tests:
                    self._starts[category] += units
                    self._start_rules[category].append(rule)
                    continue
            elif rule.group is not None:
                self._groups[category].add(rule.group)
            left.append(Fired(rule, category, file.learned, scaled, units))
        return left

    def _scores(self, counts: Counts, distinct_words: int, fired: list[Fired]) -> dict[int, float]:
        sums = list(self._table.totals(counts))
        ballots: dict[int, dict[int, float]] = {category: {} for category in self._groups}
        for entry in fired:
            sums[self._table.lane(entry.category, entry.scaled)] += entry.units
            if (group := entry.rule.group) is not None:
                ballot = ballots[entry.category]
                ballot[group] = max(entry.rule.value, ballot.get(group, 0.0))
        size, factors = self._size, self._factors(distinct_words)
        parts = zip(self._starts, sums[size:], sums, factors, strict=False)
        totals = [
            (start + fixed + scaled * factor) / UNITS for start, fixed, scaled, factor in parts
        ]
        scores = dict(enumerate(totals))
        for category in self._optional:
            if not (sums[category] or sums[size + category]):
                del scores[category]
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
