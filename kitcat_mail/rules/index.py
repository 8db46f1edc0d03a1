"""Finds the rules that fire at a cost that follows the message's terms, not the rule count.

Two structures share the work, and together they agree with `Rule.fires` on every rule:

- `WeightTable` holds weights on a single term, which is most of a learned model.
- `RuleIndex` holds every other rule, filed under terms without which it cannot fire.

With many rules, most of the time goes to waiting for memory. So a message is counted straight into
`Term` objects, which hash by their address and carry their own weights.
"""

import struct
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

import msgspec

from kitcat_mail.message.dictionary import key
from kitcat_mail.rules.model import WEIGHT_DECIMALS, Rule

T = TypeVar("T")

UNITS = 10**WEIGHT_DECIMALS
"""Units in a weight of 1. Integer sums do not depend on the order of their terms."""

_LANE_BITS = 32
_LANE_LIMIT = 1 << (_LANE_BITS - 1)
_MAX_LANES = 512  # bounds the memory a term


class Term(msgspec.Struct, eq=False, gc=False):
    """What a term adds to every lane when it occurs once, twice, or more often."""

    once: int = 0
    twice: int = 0
    often: int = 0


Counts = Mapping[Term, int]


class Terms(dict[str, Term]):
    """By `key`."""

    def of(self, spelling: str) -> Term:
        return self.get(name := key(spelling)) or self.setdefault(name, Term())


class _Ranking(NamedTuple):
    """A category's weights of one sign: scaled ones and then fixed ones, each strongest first."""

    rules: list[Rule]
    terms: list[Term]
    first_fixed: int
    places: dict[Term, tuple[int, ...]]


class WeightTable:
    """Sums the weights of the terms present, for many categories at once.

    A term's weights are packed into one Python integer, so one addition serves every category.
    Each has two lanes of 32 bits: one for the weights that length scales, and one for the rest.
    Lanes that do not fit go on further pages, each with a stand-in for the terms that it weighs.
    """

    def __init__(self, categories: int, terms: Terms) -> None:
        self._categories, self._terms = categories, terms
        self._lanes = lanes = min(2 * categories, _MAX_LANES)
        self._rules: list[list[Rule]] = [[] for _ in range(2 * categories)]
        self._rankings: dict[tuple[int, bool], _Ranking] = {}
        self._room = [_LANE_LIMIT] * (2 * categories)
        self._signs = sum(_LANE_LIMIT << (_LANE_BITS * lane) for lane in range(lanes))
        self._layout = struct.Struct(f"<{lanes}i")
        self._pages: list[dict[Term, Term]] = [{} for _ in range(lanes, 2 * categories, _MAX_LANES)]

    def lane(self, category: int, scaled: bool) -> int:
        return category if scaled else self._categories + category

    def add(self, lane: int, rule: Rule) -> bool:
        """Take a rule of one test, unless it does not fit or could overflow."""
        (test,), units = rule.tests, round(rule.value * UNITS)
        if test.high is not None or not 0 < test.low <= 3:
            return False
        if (room := self._room[lane] - abs(units)) <= 0:
            return False
        self._room[lane] = room
        self._rules[lane].append(rule)
        page, place = divmod(lane, self._lanes)
        term, packed = self._terms.of(test.term), units << (_LANE_BITS * place)
        if page:
            term = self._pages[page - 1].setdefault(term, Term())
        # Sums that are equal stay one object, which for most terms is all three.
        often = term.often + packed
        if test.low <= 2:
            twice = often if term.twice is term.often else term.twice + packed
            if test.low == 1:
                term.once = twice if term.once is term.twice else term.once + packed
            term.twice = twice
        term.often = often
        return True

    def totals(self, counts: Counts) -> tuple[int, ...]:
        """Each lane's sum in `UNITS`."""
        totals = self._sums(counts.items())
        for page in self._pages:
            totals += self._sums([(page[term], counts[term]) for term in page.keys() & counts])
        return totals

    def _sums(self, counts: Iterable[tuple[Term, int]]) -> tuple[int, ...]:
        total = 0
        for term, count in counts:
            total += term.once if count == 1 else term.twice if count == 2 else term.often
        # Adding the sign bits undoes the borrows between lanes; flipping them restores the signs.
        lanes = (total + self._signs) ^ self._signs
        return self._layout.unpack(lanes.to_bytes(self._layout.size, "little"))

    def fired(
        self, category: int, counts: Counts, negative: bool, most: int | None
    ) -> tuple[list[Rule], list[Rule]]:
        """The strongest rules of one sign behind a category's sums: scaled, and fixed."""
        ranking = self._rankings.get((category, negative)) or self._rank(category, negative)
        rules, terms, first_fixed, places = ranking
        present = sorted(chain.from_iterable(filter(None, map(places.get, counts))))
        cut = bisect_left(present, first_fixed)
        found: tuple[list[Rule], list[Rule]] = [], []
        for own, candidates in zip(found, (present[:cut], present[cut:]), strict=True):
            for place in candidates:
                if len(own) == most:
                    break
                if counts[terms[place]] >= rules[place].tests[0].low:
                    own.append(rules[place])
        return found

    def _rank(self, category: int, negative: bool) -> _Ranking:
        """Left until a category is explained, which `classify` never does."""
        scaled, fixed = (
            sorted(
                [r for r in self._rules[lane] if (r.value < 0) == negative], key=_strongest_first
            )
            for lane in (self.lane(category, True), self.lane(category, False))
        )
        rules = scaled + fixed
        terms = [self._terms.of(rule.tests[0].term) for rule in rules]
        by_term = defaultdict(list)
        for place, term in enumerate(terms):
            by_term[term].append(place)
        places = {term: _shared(*own) for term, own in by_term.items()}
        ranking = self._rankings[category, negative] = _Ranking(rules, terms, len(scaled), places)
        return ranking


def _strongest_first(rule: Rule) -> tuple[float, int]:
    return -abs(rule.value), rule.line


@lru_cache(maxsize=8192)
def _shared(*places: int) -> tuple[int, ...]:
    """One tuple for all the rankings that have it, which then stays in the processor's cache."""
    return places


# What remains to check once a rule's anchors are present: required terms, absent ones, and bounds.
_Checks = tuple[frozenset[Term] | None, tuple[Term, ...], tuple[tuple[Term, int, float], ...]]
_Entry = tuple[_Checks, T]


class RuleIndex(Generic[T]):
    """Files each rule under the two rarest terms that it requires, and gives back its payload."""

    def __init__(self, rules: Sequence[tuple[Rule, T]], terms: Terms) -> None:
        self._unanchored: list[_Entry[T]] = []
        self._by_term: dict[Term, list[_Entry[T]]] = defaultdict(list)
        self._by_pair: dict[Term, dict[Term, list[_Entry[T]]]] = defaultdict(dict)
        uses = Counter(terms.of(test.term) for rule, _ in rules for test in rule.tests if test.low)
        for rule, payload in rules:
            required = {terms.of(test.term) for test in rule.tests if test.low}
            anchors = sorted(required, key=uses.__getitem__)[:2]
            entry = _remaining_checks(rule, anchors, terms), payload
            if len(anchors) == 2:
                self._by_pair[anchors[0]].setdefault(anchors[1], []).append(entry)
            else:
                (self._by_term[anchors[0]] if anchors else self._unanchored).append(entry)

    def fired(self, counts: Counts) -> list[T]:
        """The payloads of the rules that fire, in no fixed order."""
        present = counts.keys()
        candidates = self._unanchored.copy()
        for term in self._by_term.keys() & present:
            candidates += self._by_term[term]
        for term in self._by_pair.keys() & present:
            partners = self._by_pair[term]
            for partner in partners.keys() & present:
                candidates += partners[partner]
        return [
            payload
            for (required, absent, bounds), payload in candidates
            if (not required or present >= required)
            and (not absent or present.isdisjoint(absent))
            and (not bounds or all(low <= counts.get(t, 0) <= high for t, low, high in bounds))
        ]


def _remaining_checks(rule: Rule, anchors: Collection[Term], terms: Terms) -> _Checks:
    required, absent, bounds = [], [], []
    for test in rule.tests:
        term = terms.of(test.term)
        if test.high == 0 and not test.low:
            absent.append(term)
        elif test.low > 1 or test.high is not None:
            bounds.append((term, test.low, float("inf") if test.high is None else test.high))
        elif test.low and term not in anchors:
            required.append(term)
    return frozenset(required) if required else None, tuple(absent), tuple(bounds)
