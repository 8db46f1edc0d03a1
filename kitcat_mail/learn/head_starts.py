"""What to add to each category's starting score, so that none wins more mail than is its own.

Each category is fitted alone against the rest, which does not make their scores comparable on mail
that has drifted from all of them.
"""

import numpy as np
from scipy.special import softmax

from kitcat_mail.learn.arrays import Floats, Mask

_FOR_SIZE, _FOR_TRAFFIC = 0.4, 0.1
_SHARPNESS = 1.3  # log odds between two categories for each point between their scores
_INERTIA = 10  # messages; holds the shifts near 0 where little mail was held out
_STEPS = 30


def by_size(members: Mask, freshness: Floats) -> Floats:
    """Large and busy folders hold a little of everything, and would win too often."""
    traffic = 0.1 + np.einsum("i,ij->j", freshness, members)  # `@` would copy them all as floats
    handicaps = _FOR_SIZE * np.log1p(members.sum(axis=0)) + _FOR_TRAFFIC * np.log(traffic)
    return np.asarray(np.average(handicaps, weights=traffic) - handicaps)


def by_trial(scores: Floats, members: Mask) -> Floats:
    """Favour the categories that won less of the held-out mail than was theirs."""
    filed = members.any(axis=1)
    scores, members = scores[filed], members[filed]
    due = (members / members.sum(axis=1, keepdims=True)).sum(axis=0)
    shifts = np.zeros(len(due))
    for _ in range(_STEPS):  # Half steps, since every category moves at once.
        chances = softmax(_SHARPNESS * scores + shifts, axis=1)
        slope = due - chances.sum(axis=0) - _INERTIA * shifts
        shifts += (slope / ((chances * (1 - chances)).sum(axis=0) + _INERTIA) / 2).clip(-1, 1)
    return shifts / _SHARPNESS
