"""The fast evaluator agrees with the plain definition, which is written out here."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kitcat_mail.message import stem
from kitcat_mail.rules import (
    Calibration,
    Classifier,
    Kind,
    Length,
    Rule,
    RuleFile,
    parse_rules,
)
from support.mail import mail
from support.rules import documents, rules


def count(term, document):
    if term.startswith(("from:", "to:", "list:")):
        return document.fields.count(term)
    texts = [document.subject] if term.startswith("subject:") else [document.subject, document.body]
    wanted = term.removeprefix("subject:").split()
    total = 0
    for words in map(str.split, texts):
        if term.endswith("~"):
            total += sum(stem(word) == stem(wanted[0][:-1]) for word in words)
        else:
            total += sum(words[at : at + len(wanted)] == wanted for at in range(len(words)))
    return total


def fires(rule, document):
    return all(
        test.low <= count(test.term, document) <= (math.inf if test.high is None else test.high)
        for test in rule.tests
    )


@settings(max_examples=400)
@given(st.lists(rules(st.sampled_from("abc")), max_size=25), documents)
def test_exactly_the_right_rules_fire(listed, document):
    classifier = Classifier([RuleFile(rules=tuple(listed))])
    decision = classifier.decide(document)
    for category in "abc":
        expected = [rule for rule in listed if rule.category == category and fires(rule, document)]
        found = [reason.rule for reason in classifier.reasons(decision, category)]
        assert sorted(found, key=repr) == sorted(expected, key=repr)
        top = [reason.rule.value for reason in classifier.reasons(decision, category, limit=2)]
        assert top == [rule.value for rule in found[:2]]


@settings(max_examples=400)
@given(st.lists(rules(st.sampled_from("abc")), max_size=25), documents)
def test_a_score_is_the_sum_of_the_weights_that_fire(listed, document):
    weights = tuple(rule for rule in listed if rule.kind is Kind.WEIGHT)
    classifier = Classifier([RuleFile(rules=weights, length=Length(typical=20, pad=5))])
    scores = classifier.scores(document)
    factor = math.sqrt(25 / (len({*document.subject.split(), *document.body.split()}) + 5))
    for category in "abc":
        expected = sum(
            rule.value * (factor if any(":" not in test.term for test in rule.tests) else 1)
            for rule in weights
            if rule.category == category and fires(rule, document)
        )
        assert scores.get(category, 0) == pytest.approx(expected, abs=1e-6)


def test_hundreds_of_categories_keep_their_own_scores():
    text = "".join(f"w{n} -> c{n} +3\nw{n} -> c{(n + 1) % 300} -2\n" for n in range(300))
    classifier = Classifier([parse_rules(text)])
    for n in range(300):
        assert classifier.classify(mail(body=f"w{n}")).categories == [f"c{n}"]


_calibrations = st.builds(
    Calibration,
    score=st.sampled_from([1.0, 0.5, 0.0, -1.0]),
    rival=st.sampled_from([0.0, -0.5, 2.0]),
    above=st.sampled_from([None, 0.25, 0.0]),
)


@settings(max_examples=400)
@given(st.data(), st.lists(st.none() | _calibrations, min_size=1, max_size=3))
def test_the_category_with_the_highest_log_odds_wins(data, lines):
    chosen = {name: data.draw(st.sampled_from(lines)) for name in "abcdef"}
    scores = {name: data.draw(st.integers(-2, 2)) for name in chosen}
    files = [
        RuleFile(rules=(Rule((), name, Kind.WEIGHT, scores[name]),), calibration=chosen[name])
        for name in data.draw(st.permutations("abcdef"))
    ]

    def log_odds(name):
        score, line = scores[name], chosen[name] or Calibration()
        rival = max((scores[n] for n in chosen if n != name and chosen[n]), default=0)
        slope = line.above if score > 0 and line.above is not None else line.score
        return slope * score + line.rival * rival

    decision = Classifier(files).classify(mail())
    assert [decision.best, decision.runner_up] == sorted(chosen, key=lambda n: -log_odds(n))[:2]
    assert decision.confidence == round(1 / (1 + math.exp(-log_odds(decision.best))), 4)
