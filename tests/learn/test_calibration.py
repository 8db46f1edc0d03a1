import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from kitcat_mail.learn.calibration import fit_logistic, novelty
from kitcat_mail.learn.dataset import build_dataset, distinct_rows
from kitcat_mail.learn.head_starts import by_trial
from kitcat_mail.learn.holdout import hold_out
from kitcat_mail.learn.learner import learn
from kitcat_mail.learn.metrics import Prediction, measure
from kitcat_mail.learn.options import METHODS, Example, Options
from support.examples import about, classifier_of, document, folder, mailbox
from support.folders import TOPICS

STRANGE = "volcano penguin saxophone marmalade glacier tulip"


def blurred(folders, size, seed):
    """Mail whose words lean towards its folder, so that some of it cannot be told apart."""
    chance, examples = random.Random(seed), []
    for number in range(size):
        own = number % folders
        sources = [own if chance.random() < 0.4 else chance.randrange(folders) for _ in range(8)]
        text = " ".join(f"w{source}x{chance.randrange(6)}" for source in sources)
        examples.append(Example(document(text), frozenset([f"folder {own}"])))
    return examples


def metrics_of(train, test, method="weighted"):
    classifier = classifier_of(learn(train, Options(method)))
    decisions = [(example.labels, classifier.decide(example.document)) for example in test]
    return measure([Prediction(own, d.best, d.confidence, []) for own, d in decisions], 0.8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("folders", [2, 6])
def test_confidence_is_the_share_that_is_right(method, folders):
    metrics = metrics_of(blurred(folders, 1000, 1), blurred(folders, 2000, 2), method)
    assert 0.5 < metrics.accuracy < 0.95
    # A hint may not state more than 1/2, however often it is right.
    limit = 0.07 if method in ("weighted", "boosted") else 0.12
    if (method, folders) == ("boosted", 2):
        limit = 0.1  # it allows for mail that belongs in neither, and there is none here
    assert metrics.calibration_error < limit


def test_confidence_holds_with_two_hundred_small_folders():
    metrics = metrics_of(blurred(200, 1000, 1), blurred(200, 1000, 2))
    assert metrics.accuracy > 0.5
    assert metrics.calibration_error < 0.1


def test_duplicates_do_not_inflate_confidence():
    assert metrics_of(blurred(6, 300, 1) * 5, blurred(6, 2000, 2)).calibration_error < 0.07


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sizes", [(12, 12), (400, 10), (30, 30, 30, 30)])
def test_mail_that_resembles_no_folder_stays_in_the_inbox(method, sizes):
    examples = [e for name, size in zip(TOPICS, sizes, strict=False) for e in folder(name, size)]
    classifier = classifier_of(learn(examples, Options(method)))
    strange = [document(""), *(about(STRANGE, number) for number in range(20))]
    assert {classifier.decide(message).category for message in strange} == {None}


def test_two_distinct_folders_leave_mail_that_has_only_a_trace_of_one():
    chance = random.Random(0)

    def text(name, count):
        own = (f"{name}{chance.randrange(60)}" for _ in range(count))
        return document(" ".join([*own, *(f"any{chance.randrange(300)}" for _ in range(30))]))

    def share_filed(count):
        return np.mean([bool(classifier.decide(text("a", count)).category) for _ in range(100)])

    examples = [Example(text(name, 20), frozenset(name)) for name in "ab" * 200]
    classifier = classifier_of(learn(examples, Options()))
    assert share_filed(12) > 0.9
    assert share_filed(7) < 0.5


@pytest.mark.parametrize("sizes", [(5, 5), (3, 3, 3), (2000, 5)])
def test_a_folder_of_a_few_messages_still_gets_its_clear_cases(sizes):
    names = list(TOPICS)[: len(sizes)]
    examples = [e for name, size in zip(names, sizes, strict=True) for e in folder(name, size)]
    classifier = classifier_of(learn(examples, Options()))
    assert [classifier.decide(document(TOPICS[name])).category for name in names] == names


@pytest.mark.parametrize("method", METHODS)
def test_folders_of_one_form_letter_each_get_the_next_copy(method):
    letters = {kind: document("", fields=(f"attachment:{kind}",)) for kind in ("pdf", "jpg")}
    examples = [Example(letter, frozenset([kind])) for kind, letter in letters.items()] * 6
    classifier = classifier_of(learn(examples, Options(method)))
    assert all(classifier.decide(letters[kind], None, 0.75).category == kind for kind in letters)


def test_held_out_verdicts_come_from_rules_that_never_saw_the_message():
    chance = random.Random(0)
    noise = [Example(document(f"n{n} m{n}"), frozenset(chance.choice("ab"))) for n in range(200)]
    assert 0.3 < np.mean(list(learn(noise * 2, Options()).held_out.values())) < 0.7
    assert all(learn(mailbox(), Options()).held_out.values())


def held_rows(examples):
    data = build_dataset(distinct_rows(examples), frozenset())
    return [[data.rows[number] for number in np.flatnonzero(held)] for held in hold_out(data)]


def test_the_newest_mail_is_held_out_but_never_the_whole_of_a_new_folder():
    labels = ["old"] * 900 + ["new"] * 100
    (held,) = held_rows(
        [Example(document(f"n{n}"), frozenset([own]), n + 1) for n, own in enumerate(labels)]
    )
    assert sorted(row.date for row in held) == [*range(801, 901), *range(951, 1001)]


def test_undated_replies_are_held_out_with_their_conversation():
    folds = held_rows(
        [
            Example(document(f"n{n}", f"{'re ' * (n % 3)}topic {n // 3}"), frozenset("a"))
            for n in range(300)
        ]
    )
    topics = [{row.document.subject.split()[-1] for row in fold} for fold in folds]
    assert len(folds) == 5
    assert sum(map(len, topics)) == 100


def test_logistic_regression_finds_the_true_line_but_keeps_a_required_sign():
    chance = np.random.default_rng(0)
    cues = chance.normal(size=(20_000, 2))
    right, weights = chance.random(20_000) < expit(cues @ [2.0, -1.0]), np.ones(20_000)
    guess = np.array([1.0, 0.5])
    free = fit_logistic(cues, right, weights, guess, signs=np.array([1, 0]))
    assert free == pytest.approx([2, -1], abs=0.1)
    assert fit_logistic(cues, right, weights, guess, signs=np.array([1, 1]))[1] >= 0


def dated(examples, start=1):
    return [replace(example, date=start + number) for number, example in enumerate(examples)]


def test_confidence_holds_on_dated_mail_that_does_not_drift():
    assert metrics_of(dated(blurred(6, 1000, 1)), blurred(6, 2000, 2)).calibration_error < 0.1


def test_dated_mail_that_was_filed_at_random_is_not_sorted():
    chance = random.Random(0)
    mail = [replace(e, labels=frozenset(chance.choice("abcd"))) for e in blurred(6, 2000, 1)]
    assert metrics_of(dated(mail[:1000]), mail[1000:]).coverage < 0.02


def test_novelty_is_the_share_of_mail_for_folders_that_the_rules_could_not_know():
    ages, numbers = np.linspace(1, 0, 1000), np.arange(1000)
    lasting, fleeting = (np.eye(10, dtype=bool)[own] for own in (numbers % 10, numbers // 100))
    assert novelty(ages, lasting) == 0
    assert novelty(ages, fleeting) == pytest.approx(0.8, abs=0.01)
    assert novelty(ages, np.zeros((1000, 2), bool)) == 0


def test_a_folder_that_loses_its_close_calls_gets_a_head_start():
    scores = np.array([[1.0, 0.8, -4.0]] * 100)
    members = np.eye(3, dtype=bool)[[0] * 20 + [1] * 80]
    assert (scores + by_trial(scores, members)).argmax(axis=1).tolist() == [1] * 100
    assert not by_trial(scores, np.zeros_like(members)).any()
