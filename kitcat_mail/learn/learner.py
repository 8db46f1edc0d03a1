"""From examples to rule files: try a method on held-out mail, fit it to all, and calibrate.

examples ──> rows ──> dataset ──fit──> model ──with its trial──> draft ──> rule files
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from kitcat_mail.errors import KitcatError
from kitcat_mail.learn import boosted, concepts, multiclass, tree
from kitcat_mail.learn.adjusting import adjust, make_memo
from kitcat_mail.learn.arrays import Mask
from kitcat_mail.learn.dataset import Dataset, build_dataset, distinct_rows, with_strangers
from kitcat_mail.learn.holdout import hold_out
from kitcat_mail.learn.model import Draft, Model, Trial
from kitcat_mail.learn.options import Example, Options
from kitcat_mail.learn.weighted import Weighted
from kitcat_mail.learn.writing import write_files
from kitcat_mail.rules import RuleFile

_MOST_REPEATS = 12
_STAGE = "Learning"
_TREE_METHODS: dict[str, Callable[[Dataset, Options, Mask], Model]] = {
    "tree": tree.fit,
    "boosted": boosted.Vote,
    "multiclass": multiclass.fit,
    "concepts": concepts.fit,
}


@dataclass(frozen=True)
class Learned:
    files: list[RuleFile]
    """One for each category, in order of name."""
    held_out: dict[int, bool]
    """By place among the examples: whether rules that had not seen it chose one of its labels."""
    memo: bytes
    """Makes the next training on much the same mail quicker. It may be lost at any time."""


def learn(
    examples: Sequence[Example],
    options: Options,
    memo: bytes | None = None,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> Learned:
    """Learn a rule file for each label. The order of the examples does not matter."""
    if not any(example.labels for example in examples):
        raise KitcatError("there is no sorted mail to learn from")
    # With more threads, sums are taken in an order that depends on the number of cores.
    with threadpool_limits(1):
        return _learn(examples, options, memo, progress)


def _learn(
    examples: Sequence[Example],
    options: Options,
    memo: bytes | None,
    progress: Callable[[str, int, int], None],
) -> Learned:
    progress(_STAGE, 0, 1)
    rows = distinct_rows(examples)
    if memo and (adjusted := adjust(memo, rows, options)):
        progress(_STAGE, 1, 1)
        return Learned(*adjusted, memo)

    data = build_dataset(with_strangers(rows), options.never)
    draft, held_out = _draft(data, options, progress)
    files = write_files(data, draft, options.method)
    progress(_STAGE, 1, 1)
    return Learned(files, held_out, make_memo(rows, held_out, files, options))


def _draft(
    data: Dataset, options: Options, progress: Callable[[str, int, int], None]
) -> tuple[Draft, dict[int, bool]]:
    """The draft and the held-out verdicts. The model is large, and is freed on return."""
    fit: Callable[[Mask], Model]
    if options.method in _TREE_METHODS:
        fit = partial(_TREE_METHODS[options.method], data, options)
    else:
        fit = Weighted(data, options).fit
    folds, trials, held_out = hold_out(data), [], {}
    for done, held in enumerate(folds, 1):
        progress(_STAGE, done, len(folds) + 2)
        trials.append(fit(~held).trial(held))
        for number, right in zip(np.flatnonzero(held), trials[-1].right.tolist(), strict=True):
            if (row := data.rows[number]).labels:
                held_out.update(dict.fromkeys(row.places, right))
    progress(_STAGE, len(folds) + 1, len(folds) + 2)
    model = fit(np.ones(len(data), bool))
    trials.append(_repeats(data, model))
    trial = Trial._make(map(np.concatenate, zip(*trials, strict=True)))
    return model.draft(trial), held_out


def _repeats(data: Dataset, model: Model) -> Trial:
    """A message that came many times will come again, to rules that have seen it.

    A few such cases are all that a mailbox of form letters has to go by. More would swamp the
    held-out mail of any other.
    """
    repeated = data.copies > 1
    cases = np.arange(repeated.sum()).repeat(data.copies[repeated] - 1)
    cases = cases[:: 1 + len(cases) // _MOST_REPEATS]
    return Trial._make(array[cases] for array in model.trial(repeated))
