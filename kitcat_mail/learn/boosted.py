"""`boosted`: several trees for each category, each grown on the mistakes of those before, vote.

Follows Apte, Damerau and Weiss (US patent 6,253,169): adaptive resampling and a simple majority.
"""

from itertools import chain, zip_longest

import numpy as np
from msgspec.structs import replace

from kitcat_mail.learn.arrays import Floats, Mask
from kitcat_mail.learn.calibration import Guesses, calibrate_scores, score_trial
from kitcat_mail.learn.dataset import Dataset
from kitcat_mail.learn.growing import grow_trees
from kitcat_mail.learn.model import Clause, Draft, Trial, firing, highest, with_evidence
from kitcat_mail.learn.options import Options
from kitcat_mail.learn.paths import tree_clauses
from kitcat_mail.learn.selection import local_dictionaries
from kitcat_mail.learn.stated import hints
from kitcat_mail.learn.tree import problems
from kitcat_mail.rules import Calibration, Kind
from kitcat_mail.rules.confidence import vote_score

_DICTIONARY_SIZE = 500
_GUESSES = Guesses(
    steady=Calibration(score=0.5, rival=-0.3, offset=0.5),
    drifting=Calibration(score=0.6, rival=-0.3, offset=-0.25),
)
_ABSTENTION = Clause((), value=0.0)  # keeps a tree that never says yes among the voters


class Vote:
    """Each tree is a numbered group of clauses."""

    def __init__(self, data: Dataset, options: Options, rows: Mask) -> None:
        self._data = data
        dictionaries = local_dictionaries(data, rows, _DICTIONARY_SIZE)
        weights, random = data.weights * rows, np.random.default_rng(0)
        errors = np.zeros(data.members.T.shape, np.int8)
        groups: list[list[list[Clause]]] = [[] for _ in data.categories]
        for number in range(options.trees):
            samples = (_resample(weights, own, random) if number else weights for own in errors)
            trees = grow_trees(problems(data, samples, dictionaries))
            for category, tree in enumerate(trees):
                clauses = [clause for _, clause in tree_clauses(tree, dictionaries[category])]
                said_yes = np.zeros(len(data), bool)
                said_yes[firing(data.tests.passes, clauses).indices] = True
                errors[category] += said_yes != data.members[:, category]
                groups[category].append(clauses)
        self._clauses = []
        for category, own in enumerate(groups):
            own[0] += hints(data, rows, category, dictionaries[category])
            numbered = [
                replace(clause, value=_rounded(clause.value), group=number)
                for number, group in enumerate(own, 1)
                for clause in group or [_ABSTENTION]
            ]
            found = with_evidence(data, rows, category, numbered)
            self._clauses.append(_most_important(found, options.max_rules))

    def trial(self, rows: Mask) -> Trial:
        passes = self._data.tests.passes[np.flatnonzero(rows)]
        scores = []
        for clauses in self._clauses:
            fired, values = firing(passes, clauses), np.array([c.value for c in clauses])
            groups = np.array([clause.group for clause in clauses])
            ballots = [
                np.append(values[own], 0)[highest(fired[:, own], values[own])]
                for own in (np.flatnonzero(groups == group) for group in np.unique(groups))
            ]
            scores.append([vote_score(each, len(each)) for each in np.array(ballots).T.tolist()])
        return score_trial(np.array(scores).T, self._data.members[rows])

    def draft(self, trial: Trial) -> Draft:
        return Draft(self._clauses, Kind.CONFIDENCE, calibrate_scores(trial, self._data, _GUESSES))


def _resample(weights: Floats, errors: Floats, random: np.random.Generator) -> Floats:
    """How often each message is drawn into a sample that favours the mistakes so far."""
    chances = weights * (1 + errors.astype(float) ** 3)
    return random.multinomial(round(weights.sum()), chances / chances.sum()).astype(float)


def _rounded(confidence: float) -> float:
    """To two decimals, but never down to 1/2, which would turn a yes into a no."""
    return max(min(round(confidence, 2), 0.99), 0.51 if confidence > 0.5 else 0)


def _most_important(clauses: list[Clause], limit: int | None) -> list[Clause]:
    """The clauses by group and importance. Under a limit, the groups take turns to keep one."""
    groups: dict[int | None, list[Clause]] = {}
    for clause in sorted(clauses, key=lambda clause: (clause.group, *clause.rank())):
        groups.setdefault(clause.group, []).append(clause)
    in_turn = filter(None, chain.from_iterable(zip_longest(*groups.values())))
    return sorted(list(in_turn)[:limit], key=lambda clause: clause.group or 0)
