"""`weighted`: terms and conjunctions that each add to a category's score, or take from it."""

from dataclasses import dataclass

import numpy as np

from kitcat_mail.learn.arrays import Floats, Ints, Mask
from kitcat_mail.learn.calibration import Guesses, calibrate_scores, score_trial, unsure_of
from kitcat_mail.learn.conjunctions import mine_conjunctions
from kitcat_mail.learn.counting import ALWAYS
from kitcat_mail.learn.dataset import Dataset
from kitcat_mail.learn.features import Features, build_features, typical_length
from kitcat_mail.learn.head_starts import by_size, by_trial
from kitcat_mail.learn.holdout import holds_out_newest
from kitcat_mail.learn.model import Clause, Draft, Trial
from kitcat_mail.learn.options import Options
from kitcat_mail.learn.weighing import Lesson, Weights, weigh
from kitcat_mail.rules import Calibration, Kind, Length

MARGIN = 4.0
"""The score that a category's own mail should reach. This one makes scores resemble log odds."""
MAX_RULES = 5000  # for each category, unless a person sets another limit
# With fewer rules than this, the cheapest fit to a large folder is "all mail but the others'",
# which takes unrelated mail too. So the rules may only say what a category is, starting from no.
_FEW_RULES = 100
_HIGHEST_START = -2.0

_GUESSES = Guesses(
    steady=Calibration(score=1.0, rival=-0.6, offset=0.0),
    # A high score is less sure here, since a new folder often takes over the mail of an old one.
    drifting=Calibration(score=1.1, rival=-0.65, offset=-0.1, above=0.55),
)
_HALF_LIFE, _LEAST_HALF_LIFE = 0.1, 150  # as a share of the mail; in messages
_OLDEST = 0.04  # the weight that mail keeps however old it is
_LATEST_HALF_LIFE = 40  # messages; the very newest mail counts double
_BUSY_HALF_LIFE = 100  # messages
_MANY = 40_000  # messages, which need fewer passes to settle the weights


class Weighted:
    """Fits to any rows of one dataset. Each fit starts from where the last one ended."""

    def __init__(self, data: Dataset, options: Options) -> None:
        self._data, self._limit = data, options.max_rules or MAX_RULES
        self._length = typical_length(data.tests)
        self._features: Features | None = None
        self._pulls = np.zeros(data.members.shape, np.float32)
        # The head starts that a trial on the newest mail found, for the fit that follows it.
        self._earned: Floats = np.zeros(len(data.categories))

    def fit(self, rows: Mask) -> "WeightedRules":
        data, passes = self._data, 1 if len(self._data) > _MANY else 2
        if self._features is None:
            conjunctions = mine_conjunctions(data, rows)
            start = self._limit > 1  # or else it would be the only rule
            self._features = build_features(data.tests, conjunctions, self._length, start)
            passes += 1
        one_sided = self._limit < _FEW_RULES
        margins: Floats = np.broadcast_to(1.0, data.members.shape)
        handicap = -_HIGHEST_START / MARGIN if one_sided and self._limit > 1 else 0
        if handicap:  # the weights must make up for it
            margins = np.where(data.members, 1 + handicap, 1 - handicap)
        lesson = Lesson(data.members, data.weights * rows, _recency(data, rows), margins, one_sided)
        found = weigh(self._features, lesson, self._pulls, max(2, self._limit), passes)
        for batch in found:
            batch.shift_starts(-handicap)
        model = WeightedRules(data, self._features, self._length, found, one_sided)
        if data.ages is not None and self._limit > 1:
            freshness = _decayed(data.ages, rows, _BUSY_HALF_LIFE)
            model.shift_starts(by_size(data.members[rows], freshness[rows]) + self._earned)
            if holds_out_newest(data) and not rows.all():
                known = data.members[rows].any(axis=0)
                self._earned = by_trial(model.scores(~rows), data.members[~rows] & known)
        return model


def _recency(data: Dataset, rows: Mask) -> Floats:
    """Weights with a mean of 1 that favour the newest of the rows."""
    if data.ages is None:
        return np.ones(len(data))
    recency = _OLDEST + _decayed(data.ages, rows, max(_HALF_LIFE * len(data), _LEAST_HALF_LIFE))
    recency += _decayed(data.ages, rows, _LATEST_HALF_LIFE)
    return np.asarray(recency / recency[rows].mean())


def _decayed(ages: Floats, rows: Mask, half_life: float) -> Floats:
    """1 for the newest of the rows, and half as much for each `half_life` messages before it."""
    return np.asarray(0.5 ** (np.maximum(ages - ages[rows].min(), 0) * len(ages) / half_life))


@dataclass(frozen=True)
class WeightedRules:
    data: Dataset
    features: Features
    length: Length
    batches: list[Weights]
    one_sided: bool = False

    def scores(self, rows: Mask) -> Floats:
        return MARGIN * np.hstack([found.scores[rows] for found in self.batches])

    def shift_starts(self, shifts: Floats) -> None:
        """A category that starts from no may gain, but never so much that it starts from yes."""
        for batch in self.batches:
            own = np.minimum(shifts[batch.categories] / MARGIN, np.abs(batch.values[ALWAYS]) / 2)
            batch.shift_starts(own)

    def trial(self, rows: Mask) -> Trial:
        return score_trial(self.scores(rows), self.data.members[rows])

    def draft(self, trial: Trial) -> Draft:
        calibration = calibrate_scores(trial, self.data, _GUESSES)
        if self.one_sided:  # no rule lowers a rival, so a category that matches none does no better
            starts = np.hstack([MARGIN * found.values[ALWAYS] for found in self.batches])
            calibration = unsure_of(starts.astype(float).round(2), calibration)
        return Draft(self.clauses(), Kind.WEIGHT, calibration, self.length)

    def clauses(self) -> list[list[Clause]]:
        data, clauses = self.data, []
        for found in self.batches:
            tallies = self.features.tally(data.members[:, found.categories], data.copies)
            hits, fires = (tally[found.features] for tally in tallies)
            for values, own in zip((MARGIN * found.values).round(2).T, hits.T, strict=True):
                order = _most_important_first(values, own, fires)
                columns = found.features, values, own.astype(int), fires.astype(int)
                lines = zip(*(column[order].tolist() for column in columns), strict=True)
                clauses.append(
                    [
                        Clause(self.features.tests(feature), (), value, None, inside, total)
                        for feature, value, inside, total in lines
                    ]
                )
        return clauses


def _most_important_first(values: Floats, hits: Floats, fires: Floats) -> Ints:
    """The starting score, then each weight by how far it sets the category's mail from the rest.

    Rules that are specific to the category count for more, since they tell a reader what it is.
    """
    inside = hits / max(1, hits[ALWAYS])
    outside = (fires - hits) / max(1, fires[ALWAYS] - hits[ALWAYS])
    importance = values * (inside - outside) * (inside + 0.01) / (inside + outside + 0.02)
    importance[ALWAYS] = np.inf
    weighted = np.flatnonzero(values)
    return weighted[np.argsort(-importance[weighted], kind="stable")]
