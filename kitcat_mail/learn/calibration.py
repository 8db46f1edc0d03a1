"""Fits confidences to how often held-out mail was sorted rightly."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple, replace
from scipy.special import expit

from kitcat_mail.learn.arrays import Floats, Mask
from kitcat_mail.learn.dataset import Dataset
from kitcat_mail.learn.holdout import holds_out_newest
from kitcat_mail.learn.model import Trial
from kitcat_mail.rules import Calibration
from kitcat_mail.rules.confidence import calibrate

_NEWTON_STEPS = 30
_SIGNS = np.array([1, -1, 0, 1])  # by field of Calibration
_ORPHANS, _FEWEST_ORPHANS = 0.01, 4  # the weight of each; messages' worth shared among them all
# Topics come and go, so how the last few weeks went says little of the next. A fit that took each
# of their messages as a trial of its own would swing too far after every easy or hard stretch.
_WORTH_OF_NEWEST = 0.01
# The rate at which a person makes new folders is steadier, and all of their mail is a mistake.
_DOUBT_FOR_NOVELTY, _MOST_NOVELTY = 2.2, 0.3
_RULES_LAST, _SETTLED = 0.25, 0.6  # in ages; in the oldest mail, every folder is new
_ENOUGH_FOLDERS, _ENOUGH_UNFILED = 9, 0.1  # to show what mail for no folder scores
_OUTSIDER = np.array([0.2, 0.5])  # its score and its rival's, as shares of those of sorted mail


class Guesses(NamedTuple):
    """What a method's calibration tends to be, before any mail has been tried."""

    steady: Calibration
    drifting: Calibration
    """When the newest mail is held out, in a mailbox that gets no new folders."""


def fit_logistic(
    cues: Floats, right: Mask, weights: Floats, guess: Floats, signs: Floats
) -> Floats:
    """Logistic regression that stays near `guess` when there is little mail to go by.

    A coefficient keeps the sign given for it, if any: more evidence must never lower a confidence.
    """
    trust = 1 / (1 + guess**2)
    while True:
        fitted = guess.copy()
        for _ in range(_NEWTON_STEPS):
            chances = expit(cues @ fitted)
            slope = cues.T @ (weights * (right - chances)) - trust * (fitted - guess)
            curvature = (cues.T * weights * chances * (1 - chances)) @ cues + np.diag(trust)
            step = np.linalg.solve(curvature, slope)
            fitted += step / max(1, np.abs(step).max())
        wrong = fitted * signs < 0
        if not wrong.any():
            return fitted
        trust[wrong] *= 4


def score_trial(scores: Floats, members: Mask) -> Trial:
    """The trial of a model that gives each category a score. Its cues are the top three."""
    ranked = -np.sort(-scores, axis=1)[:, :3]
    return Trial(members[np.arange(len(scores)), scores.argmax(axis=1)], ranked)


def calibrate_scores(trial: Trial, data: Dataset, guesses: Guesses) -> Calibration:
    """Fit the log odds that the top category is right to its score and its rival's."""
    right, ranked = trial
    weights = np.ones(len(right))
    if ranked.shape[1] == 1:  # the evaluator takes a missing rival to score 0
        ranked = np.column_stack((ranked, np.zeros(len(right))))
    elif ranked.shape[1] > 2:
        # Take away a message's own category, and what is left is an orphan: a message for a
        # folder that does not exist yet. A little of such mail is always to be expected.
        orphans = ranked[right, 1:]
        ranked = np.vstack((ranked[:, :2], orphans))
        right = np.append(right, np.zeros(len(orphans), bool))
        weights = np.append(
            weights, np.full(len(orphans), _ORPHANS + _FEWEST_ORPHANS / (1 + len(orphans)))
        )
    guess = guesses.steady
    if data.ages is not None and holds_out_newest(data):
        doubt = _DOUBT_FOR_NOVELTY * min(novelty(data.ages, data.members), _MOST_NOVELTY)
        guess = replace(guesses.drifting, offset=guesses.drifting.offset - doubt)
        weights *= _WORTH_OF_NEWEST
    own, rival = ranked.T
    cues = [own, rival, np.ones(len(right))]
    if guess.above is not None:  # scores below 0 and above it each get a slope
        cues = [own.clip(max=0), *cues[1:], own.clip(min=0)]
    start = np.array(astuple(guess)[: len(cues)])
    fitted = fit_logistic(np.column_stack(cues), right, weights, start, _SIGNS[: len(cues)])
    return _wary_of_outsiders(Calibration(*fitted.round(2).tolist()), trial, data)


def _wary_of_outsiders(calibration: Calibration, trial: Trial, data: Dataset) -> Calibration:
    """A few folders are easily told apart, which says little of mail that belongs in none."""
    fewness = (1 / len(data.categories) - 1 / _ENOUGH_FOLDERS) / (1 / 2 - 1 / _ENOUGH_FOLDERS)
    unfiled = data.copies[~data.members.any(axis=1)].sum() / data.copies.sum()
    wariness = min(1.0, fewness) - unfiled / _ENOUGH_UNFILED
    if wariness <= 0 or not trial.right.any():
        return calibration
    usual = np.median(trial.cues[trial.right], axis=0)[:2]
    lower = unsure_of(usual * _OUTSIDER[: len(usual)], calibration).offset - calibration.offset
    return replace(calibration, offset=round(float(calibration.offset + wariness * lower), 2))


def unsure_of(scores: Floats, calibration: Calibration) -> Calibration:
    """Lower the offset, if need be, until these scores give no category more than even odds."""
    odds = calibrate([(score, calibration) for score in sorted(scores.tolist(), reverse=True)])
    excess = math.ceil(100 * max(0, *odds)) / 100
    return replace(calibration, offset=round(calibration.offset - excess, 2))


def novelty(ages: Floats, members: Mask) -> float:
    """The share of mail whose folder is newer than the rules, had they been learned at any time."""
    rows, folders = np.nonzero(members)
    founded = np.zeros(members.shape[1])
    np.maximum.at(founded, folders, ages[rows])
    unknown = (1 - (founded[folders] - ages[rows]) / _RULES_LAST).clip(0)[ages[rows] < _SETTLED]
    return float(unknown.sum() / max(1, len(unknown)))
