"""The model of the methods whose rules each state a confidence: tree, multiclass and concepts."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from scipy.special import expit

from kitcat_mail.learn.arrays import Floats, Ints, Mask
from kitcat_mail.learn.calibration import fit_logistic
from kitcat_mail.learn.dataset import Dataset
from kitcat_mail.learn.model import Clause, Draft, Trial, firing, highest, with_evidence
from kitcat_mail.rules import Kind

_HINTS = 30
# One for each cue: the coefficient to start from, and the sign that it must keep.
_GUESS = np.array([0.6, 0.5, 0.0, -0.5, 1.0, 0.0, 0.0])
_SIGNS = np.array([1, 1, 0, 0, 1, 0, 0])


class StatedRules:
    """A category's confidence is the highest among its clauses that fire."""

    def __init__(
        self,
        data: Dataset,
        rows: Mask,
        clauses: Sequence[list[Clause]],
        max_rules: int | None,
        keep_yes: bool = True,
    ) -> None:
        """With `keep_yes`, calibration leaves above 1/2 every clause that is there now."""
        self._data, self._keep_yes = data, keep_yes
        self._clauses = [
            _without_repeats(with_evidence(data, rows, category, own))[:max_rules]
            for category, own in enumerate(clauses)
        ]

    def trial(self, rows: Mask) -> Trial:
        data = self._data
        best, right = np.zeros(len(data)), np.zeros(len(data), bool)
        cues = np.zeros((len(data), len(_GUESS)))
        for category, clauses in enumerate(self._clauses):
            fired = firing(data.tests.passes, clauses)
            own = _cues(clauses)
            values = _confidences(clauses, _GUESS, self._keep_yes)
            chosen = highest(fired, values)
            ahead = np.flatnonzero(chosen >= 0)
            ahead = ahead[values[chosen[ahead]] > best[ahead]]
            best[ahead], cues[ahead] = values[chosen[ahead]], own[chosen[ahead]]
            right[ahead] = data.members[ahead, category]
        return Trial(right[rows], cues[rows])

    def draft(self, trial: Trial) -> Draft:
        fitted = fit_logistic(trial.cues, trial.right, np.ones(len(trial.right)), _GUESS, _SIGNS)
        calibrated = []
        for clauses in self._clauses:
            pairs = zip(
                clauses, _confidences(clauses, fitted, self._keep_yes).tolist(), strict=True
            )
            calibrated.append([replace(clause, value=value) for clause, value in pairs])
        return Draft(calibrated, Kind.CONFIDENCE)


def hints(data: Dataset, rows: Mask, category: int, dictionary: Ints) -> list[Clause]:
    """One-term clauses below 1/2. They rank the categories when none says yes."""
    tests = dictionary[data.tests.least[dictionary] == 1][:_HINTS]
    single = [Clause((test,)) for test in tests.tolist()]
    share = data.members[rows, category].mean()
    return [
        replace(clause, value=(clause.hits + 0.1) / (clause.fires + 2) / 2)
        for clause in with_evidence(data, rows, category, single)
        if clause.hits > clause.fires * share
    ]


def _without_repeats(clauses: Sequence[Clause]) -> list[Clause]:
    """The clauses by importance, less any hint on a term that is enough to say yes."""
    first: dict[tuple[tuple[int, ...], ...], Clause] = {}
    for clause in sorted(clauses, key=Clause.rank):
        first.setdefault((clause.passed, clause.failed), clause)
    return list(first.values())


def _cues(clauses: Sequence[Clause]) -> Floats:
    """What tells how far to trust each clause. Those that say yes and the rest are fitted apart."""
    values = np.array([clause.value for clause in clauses]).clip(0.001, 0.999)
    log_odds, support = np.log(values / (1 - values)), np.log1p([c.hits for c in clauses])
    length = np.log1p([len(clause.failed) for clause in clauses])
    yes, no = values > 0.5, values <= 0.5
    return np.column_stack(
        (log_odds * yes, support * yes, length, yes, log_odds * no, support * no, no)
    )


def _confidences(clauses: Sequence[Clause], coefficients: Floats, keep_yes: bool) -> Floats:
    """Calibration never lifts a clause above 1/2, where the yes/no decision is made."""
    chances = expit(_cues(clauses) @ coefficients)
    yes = np.array([clause.value > 0.5 for clause in clauses], bool)
    # Squeezed rather than cut off at 1/2, so that the better clause still wins.
    above = np.maximum(chances, (0.51 + 0.1 * chances) * keep_yes)
    squeezed = np.where(yes, above, np.minimum(chances, 0.395 + 0.1 * chances))
    return np.asarray(squeezed.clip(0.01, 0.99).round(2))
