"""Finds the weights of the features, and keeps only those that matter.

A rough solution over all features shows which are worth keeping, and the solver goes on with
those alone. Under a limit on rules, the least salient are dropped in stages, so that the rest can
take over their work.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from kitcat_mail.learn.arrays import Floats, Ints, Mask
from kitcat_mail.learn.counting import ALWAYS
from kitcat_mail.learn.features import Features
from kitcat_mail.learn.solver import Goal, shrink, solve

_COST = 0.6
_BALANCE = 0.8  # at 0 all messages weigh alike; at 1 a category weighs as much as all the mail
_THRESHOLD = 0.11
_LEAST_SALIENCE = 0.04
_LARGE_MODEL = 9e7  # passed tests times categories; a smaller model can afford more rules
_LEAST_THRIFT = 0.3
_TIGHT_LIMIT = 1000  # rules; the further below this a limit is, the higher the threshold
_MOST_TIGHTENING = 40
_STAGES = (4, 2, 1.4, 1)  # times the limit
_SMOOTHING = 1.5  # messages
_LEAST_FREEDOM = 1.0
_AGAINST = 0.7  # the worth of evidence against a category, beside evidence for it
_COMMON = 8  # messages; a rarer feature cannot count against a category
_CATEGORIES_AT_ONCE = 24
_THREADS = 2  # each holds its own copy of the features
_TOO_LARGE_TO_COPY = 10_000_000  # passed tests


class Lesson(NamedTuple):
    """What the weights should achieve. Each array goes by message, and some by category too."""

    members: Mask
    weights: Floats
    """0 leaves the message out."""
    emphasis: Floats | float
    """A further factor on the cost of getting the message wrong."""
    margins: Floats
    """How far on the right side of 0 each score should be."""
    one_sided: bool = False
    """Whether weights may only count for a category, and the starting score only against it."""

    def goal(self, categories: Ints) -> Goal:
        members, used = self.members[:, categories], self.weights > 0
        boost = (used.sum() / np.maximum(1, members[used].sum(axis=0))) ** _BALANCE
        costs = (_COST * self.weights * self.emphasis)[:, None] * np.where(members, boost, 1)
        arrays = np.where(members, 1, -1), self.margins[:, categories], costs
        return Goal._make(np.ascontiguousarray(array, np.float32) for array in arrays)


class Weights(NamedTuple):
    """The weights of a batch of categories."""

    categories: Ints
    features: Ints
    values: Floats
    """By feature and category: what the feature adds to the score of a typical message."""
    scores: Floats
    """By message and category."""

    def shift_starts(self, shifts: Floats | float) -> None:
        self.values[ALWAYS] += shifts
        self.scores[:] += shifts


def weigh(
    features: Features, lesson: Lesson, pulls: Floats, limit: int, passes: int
) -> list[Weights]:
    """At most `limit` features a category get a weight, the starting score among them."""
    count = pulls.shape[1]
    thrift = min(1, max(_LEAST_THRIFT, (features.entries * count / _LARGE_MODEL) ** 0.5))
    thrift *= min(_MOST_TIGHTENING, max(1, _TIGHT_LIMIT / limit))

    def weigh_batch(categories: Ints) -> Weights:
        goal, own_pulls = lesson.goal(categories), pulls.take(categories, axis=1)
        batch = _Batch(features, goal, lesson.weights, own_pulls, thrift)
        found = (batch.weigh_one_sided if lesson.one_sided else batch.weigh)(limit, passes)
        pulls[:, categories] = own_pulls
        return Weights(categories, batch.features, found, batch.blocks.by_message(found))

    batches = np.array_split(np.arange(count), -(-count // _CATEGORIES_AT_ONCE))
    if len(batches) == 1:  # a new thread could not reuse the memory that this one has freed
        return [weigh_batch(batches[0])]
    with ThreadPoolExecutor(_THREADS) as threads:
        return list(threads.map(weigh_batch, batches))


class _Batch:
    """Some categories, and the features still in the running. `ALWAYS` stays the first of them."""

    def __init__(
        self, features: Features, goal: Goal, weights: Floats, pulls: Floats, thrift: float
    ) -> None:
        """The more `thrift`, the fewer weights. The pulls are improved in place."""
        self._goal, self._pulls = goal, pulls
        self._least_salience = _LEAST_SALIENCE * min(1, thrift)
        hits, passing = features.tally(goal.signs > 0, weights)
        allowed = hits.any(axis=1) | (passing >= _COMMON)
        allowed[ALWAYS] = True
        allowed |= allowed.mean() > 0.9  # dropping a few is not worth a copy of the rest
        # Only rare features go, so in much mail a copy would be nearly as large as the whole.
        # There they stay, with no freedom, which gives the same weights.
        keep = allowed | (features.entries > _TOO_LARGE_TO_COPY)
        self.features, self.blocks = np.flatnonzero(keep), features.blocks.narrowed(keep)
        passing, scales, allowed = passing[keep], features.scales[keep], allowed[keep]
        self._thresholds, self._reach = _THRESHOLD * thrift * scales, passing**0.4
        # Features that tell a category apart by themselves are the freest to take a weight in it
        # (Wang and Manning, "Baselines and Bigrams", 2012).
        self._evidence = _log_ratios(hits[keep], passing)
        self._freedom = np.maximum(self._evidence, -_AGAINST * self._evidence) + _LEAST_FREEDOM
        self._freedom /= passing[allowed] @ self._freedom[allowed] / passing[allowed].sum()
        self._freedom[ALWAYS] = 1
        self._freedom *= (scales * allowed)[:, None] ** 2

    def weigh(self, limit: int, passes: int) -> Floats:
        rough = self._solve(passes)
        promising = np.abs(rough).max(axis=1) > self._thresholds / 2
        found = self._refit(self._agrees(rough) & promising[:, None], 2 * passes)
        for stage in _STAGES:
            most = int(stage * limit)
            if np.count_nonzero(found[1:], axis=0).max() >= most:
                ranked = np.argpartition(-self._salience(found), most, axis=0)
                np.put_along_axis(found, ranked[most:], 0, axis=0)
                found = self._refit(found != 0, 2 * passes)
        return found

    def weigh_one_sided(self, limit: int, passes: int) -> Floats:
        self._freedom[1:] *= self._evidence[1:] > 0
        found = self.weigh(limit, passes)
        while (from_yes := found[ALWAYS] > 0).any():
            self._freedom[ALWAYS, from_yes] = 0
            found = self._refit(found != 0, 2 * passes)
        return found

    def _solve(self, passes: int) -> Floats:
        return solve(self.blocks, self._goal, self._freedom, self._thresholds, self._pulls, passes)

    def _refit(self, allowed: Mask, passes: int) -> Floats:
        """From now on, weigh only the allowed pairs of feature and category."""
        allowed[ALWAYS] = True
        keep = np.asarray(allowed.any(axis=1))
        self._freedom = self._freedom[keep] * allowed[keep]
        self.features, self.blocks = self.features[keep], self.blocks.narrowed(keep)
        self._evidence, self._reach = self._evidence[keep], self._reach[keep]
        self._thresholds = self._thresholds[keep]
        found = shrink(self._solve(passes), self._thresholds)
        return found * (self._agrees(found) & (self._salience(found) > self._least_salience))

    def _agrees(self, found: Floats) -> Mask:
        """A weight that went against its own evidence would baffle its reader."""
        agrees = found * self._evidence >= 0
        agrees[ALWAYS] = True
        return agrees

    def _salience(self, found: Floats) -> Floats:
        salience: Floats = np.abs(found) * self._reach[:, None]
        salience[ALWAYS] = np.inf
        return salience


def _log_ratios(hits: Floats, passing: Floats) -> Floats:
    """By feature and category: the log of how much commoner it is inside than outside."""
    sizes, total, passing = hits[ALWAYS], passing[ALWAYS], passing[:, None]
    prior = _SMOOTHING * total / np.maximum(passing, 1e-3)
    inside = (hits + _SMOOTHING) / (sizes + prior)
    outside = (passing - hits + _SMOOTHING) / (total - sizes + prior)
    return np.asarray(np.log(inside / outside))
