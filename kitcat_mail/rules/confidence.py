"""The formulas that turn fired rules into a confidence. The learners fit their settings.

A rule file gives the settings on lines such as `set length pad=10 typical=80`, with one
`name=number` for each field of the classes below.
"""

import math
from collections.abc import Sequence
from typing import Annotated

import msgspec

_Positive = Annotated[float, msgspec.Meta(ge=0.001)]


class Length(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A word weighs its stated weight in a message of `typical` distinct words, less in more."""

    typical: _Positive
    pad: _Positive = 10.0

    def factor(self, distinct_words: int) -> float:
        return math.sqrt((self.typical + self.pad) / (distinct_words + self.pad))


class Calibration(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Log odds of a category, from its own score and that of its best calibrated rival."""

    score: float = 1.0
    rival: float = 0.0
    offset: float = 0.0
    above: float | None = None
    """Takes the place of `score` for scores above 0."""

    def keeps_order(self) -> bool:
        """Whether, among categories that share it, the higher score is always the likelier."""
        return self.score > 0 and (self.above is None or self.above > 0) and self.rival <= 0


def vote_score(confidences: Sequence[float], groups: int) -> float:
    """The score of a vote, given the confidence of each group in which a rule fired.

    It is positive when most groups say yes. An even vote is a yes if the ayes are sure: if the
    mean confidence of all the groups, with 0 for each silent one, is above 0.4.
    """
    ayes = sum(confidence > 0.5 for confidence in confidences)
    return (4 * (2 * ayes - groups) + 2 * (sum(confidences) / groups - 0.4)) / groups


def calibrate(ranked: Sequence[tuple[float, Calibration]]) -> list[float]:
    """The log odds of calibrated categories, given their scores from the highest down."""
    best = ranked[0][0] if ranked else 0.0
    second = ranked[1][0] if len(ranked) > 1 else 0.0
    return [
        (line.score if score <= 0 or line.above is None else line.above) * score
        + line.rival * (second if score == best else best)
        + line.offset
        for score, line in ranked
    ]


def probability(log_odds: float) -> float:
    """The logistic function, which stops short of the certainty that only a person can state."""
    return min(0.9999, 1 / (1 + math.exp(min(-log_odds, 700))))
