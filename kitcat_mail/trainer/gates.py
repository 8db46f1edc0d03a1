"""The reasons for which a new set of rules should not replace the set in force."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from kitcat_mail.rules import Classifier
from kitcat_mail.trainer.mail import Mail

EXAM_SIZE = 400
_CLEAR_DROP = 0.10
_STANDARD_ERRORS = 2.5


def exam(held_out: Mapping[str, bool]) -> dict[str, bool]:
    """The held-out results that are kept with a set. Keys are hashes, so it is a fair sample."""
    return {key: held_out[key] for key in sorted(held_out)[:EXAM_SIZE]}


def emptied(before: Mapping[str, int], now: Mapping[str, int]) -> str | None:
    """Whether a source has lost most of its mail, as when a disk is not mounted."""
    for source, size in now.items():
        if size * 2 < before.get(source, 0):
            return f"{source} has shrunk from {before[source]:,} sorted messages to {size:,}"
    return None


def forsaken(
    before: Mapping[str, int], now: Mapping[str, int], old: Classifier, new: Classifier
) -> str | None:
    """Whether much of what the rules in force know came from sources that are now left out."""
    left_out = [source for source in before if source not in now]
    shrunk = sum(now.values()) * 2 < sum(before.values())
    if not (left_out and (shrunk or {*old.categories} - {*new.categories})):
        return None
    return (
        f"the rules in force were learned from {', '.join(left_out)}, which this training left "
        f"out; list it with {', '.join(now)} under 'sources' in the 'train' section of the "
        "configuration, or run `train --force` once"
    )


def worse(
    before: Mapping[str, bool],
    held_out: Mapping[str, bool],
    mail: Iterable[Mail],
    old: Classifier,
    new: Classifier,
) -> str | None:
    """Whether the new rules do clearly worse on the mail that was held out from the old ones.

    Mail grows harder or easier with time, so both sets are judged on the same messages. Where the
    new set did not hold one of them out too, it has learned from it, which can only flatter it.
    """
    known = set(old.categories)  # a new folder is no reason to distrust the new rules
    fair = {m.key: m for m in mail if m.labels <= known}
    shared = [fair[key] for key in before if key in fair]
    old_results = list(before.values())
    new_results = [right for key, right in held_out.items() if key in fair]
    # No drift makes rules as bad as a guess, so then there is no need to allow for it.
    guess = 1 / max(2, len(known))
    guessing = bool(new_results) and fmean(new_results) < guess + _CLEAR_DROP
    if len(shared) * 2 >= len(before) and not guessing:
        old_results = [before[m.key] for m in shared]
        new_results = [held_out[m.key] if m.key in held_out else _right(new, m) for m in shared]
    if not (old_results and new_results and _clearly_below(new_results, old_results)):
        return None
    return (
        f"the new rules get {fmean(new_results):.0%} of held-out mail right, "
        f"against {fmean(old_results):.0%} for the rules in force"
    )


def _right(classifier: Classifier, mail: Mail) -> bool:
    decision = classifier.decide(mail.document)
    return decision.best in mail.labels if mail.labels else decision.category is None


def _clearly_below(new: Sequence[bool], old: Sequence[bool]) -> bool:
    """A large drop, which chance does not explain (a two-proportion z-test)."""
    pooled = fmean([*new, *old])
    standard_error = math.sqrt(pooled * (1 - pooled) * (1 / len(new) + 1 / len(old)))
    return fmean(old) - fmean(new) > max(_CLEAR_DROP, _STANDARD_ERRORS * standard_error)
