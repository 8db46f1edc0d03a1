"""Chooses the mail to hold out, so that a trial on it foretells the mail to come."""

import zlib

import numpy as np

from kitcat_mail.learn.arrays import Floats, Mask
from kitcat_mail.learn.dataset import Dataset

_FOLDS = 5
_ENOUGH_DATED, _ENOUGH = 600, 1500  # messages for one fold to be a fair trial
_MUCH = 0.1  # of the held-out mail, for one folder
_PLENTY = 3000  # held-out messages
_LARGEST_THREAD = 0.02  # a subject on more of the mail than this is a form's, not a conversation's
_REPLY_MARKS = frozenset(("re", "fw", "fwd", "aw", "sv"))


def holds_out_newest(data: Dataset) -> bool:
    return data.ages is not None and len(data) >= _ENOUGH_DATED


def hold_out(data: Dataset) -> list[Mask]:
    """Disjoint sets of rows, each to be judged by a model fitted to all the other rows."""
    share = min(1 / _FOLDS, _PLENTY / len(data))
    if data.ages is not None and holds_out_newest(data):
        return [_newest(data.ages, data.members, share)]
    places = _places(data)
    if len(data) >= _ENOUGH:
        return [places < share]
    folds = [(places * _FOLDS).astype(int) == fold for fold in range(_FOLDS)]
    return [fold for fold in folds if 0 < fold.sum() < len(data)]


def _newest(ages: Floats, members: Mask, share: float) -> Mask:
    """The newest mail, but not the older half of a folder that makes up much of it.

    A large new folder would be all mistakes, and would lower the confidence in every other.
    """
    held = ages <= np.quantile(ages, share)
    for own in members.T[members[held].mean(axis=0) > _MUCH]:
        held[own & (ages > np.median(ages[own]))] = False
    return held


def _places(data: Dataset) -> Floats:
    """A place from 0 to 1 for each row. A conversation shares one, as replies quote each other."""
    subjects = [
        " ".join([word for word in row.document.subject.split() if word not in _REPLY_MARKS])
        for row in data.rows
    ]
    threads = np.array([zlib.crc32(subject.encode()) for subject in subjects])
    _, numbers, sizes = np.unique(threads, return_inverse=True, return_counts=True)
    alone = (threads == 0) | (sizes[numbers] > _LARGEST_THREAD * len(data))
    return np.where(alone, [row.digest % 2**32 for row in data.rows], threads) / 2**32
