"""How one category is picked from the rules that fire."""

import pickle

import pytest

from kitcat_mail.message import analyze, parse
from kitcat_mail.rules import Classifier, Thread, format_rules, parse_rules
from support.mail import mail


def decide(by_hand="", learned="", body="word", **options):
    files = [parse_rules(by_hand), parse_rules(learned, "learned/x.rules", learned=True)]
    return Classifier(files).decide(analyze(parse(mail(body=body))), **options)


def test_with_no_rule_firing_mail_stays_in_the_inbox():
    decision = decide("other -> a\nother -> b +5")
    assert (decision.category, decision.best, decision.confidence) == (None, None, 0)


def test_an_unsure_best_is_named_but_not_chosen():
    decision = decide("word -> a @ 0.7\nword -> b @ 0.6\nword -> c @ 0.2")
    assert (decision.category, decision.best, decision.runner_up) == (None, "a", "b")
    assert decision.categories == ["a", "b"]


def test_the_minimum_is_inclusive_and_may_differ_by_category():
    assert decide("word -> a @ 0.8").category == "a"
    assert decide("word -> a @ 0.8", min_confidence={"a": 0.9}.get).category is None


def test_a_category_has_the_highest_confidence_of_its_rules():
    assert decide("word -> a @ 0.6\nword -> a +2").confidence == pytest.approx(0.881, abs=0.001)
    assert decide("word -> a @ 0.9\nword -> a +2").confidence == 0.9


_LEARNED_X = "set calibration offset=3\n* -> x -5\n"


def test_a_learned_files_calibration_spares_a_category_that_a_person_types_into_it():
    assert decide(learned=_LEARNED_X + "other -> y @ 0.9\nother -> z +1").best == "x"


def test_letter_case_does_not_matter_in_an_edit_to_a_learned_file():
    assert decide(learned=_LEARNED_X + "word -> X").category == "x"


def test_a_certain_rule_outranks_anything_learned():
    decision = decide("word -> z", "word -> a +1000\nword -> b @ 1")
    assert (decision.category, decision.confidence, decision.certain) == ("z", 1, True)


def test_a_veto_outranks_even_a_certain_rule():
    decision = decide("word -> a\nword -> not a", "word -> b @ 0.85")
    assert (decision.category, decision.categories, decision.vetoed) == ("b", ["b"], ["a"])


def test_ties_go_to_a_person_and_then_by_name():
    assert decide("word -> z @ 0.9", "word -> a @ 0.9").best == "z"
    assert decide("word -> z +2", "word -> a +2").best == "z"
    assert decide("word -> b @ 0.9\nword -> a @ 0.9").best == "a"


def test_a_hand_written_name_means_the_learned_one_in_any_case():
    assert decide("word -> billing", "other -> Billing +1").category == "Billing"
    assert decide("word -> not billing", "word -> Billing +9").category is None


@pytest.mark.parametrize(("body", "categories"), [("x", []), ("x y", ["a"])])
def test_groups_vote_by_majority(body, categories):
    votes = "[1] x -> a @ 0.99\n[2] y -> a @ 0.6\n[3] z -> a @ 0.9"
    assert decide(learned=votes, body=body).categories == categories


@pytest.mark.parametrize(
    ("by_hand", "thread", "category", "by_thread"),
    [
        ("", Thread("t", 0.85), "t", True),
        ("", Thread(None, 0.85), None, True),
        ("", Thread("t", 0.85, binding=False), "a", False),
        ("word -> h", Thread("t", 0.99), "h", False),
        ("word -> not t", Thread("t", 0.99), "a", False),
    ],
)
def test_a_thread_yields_only_to_certainty_and_vetoes(by_hand, thread, category, by_thread):
    decision = decide(by_hand, "word -> a @ 0.95", thread=thread)
    assert (decision.category, decision.by_thread) == (category, by_thread)


@pytest.mark.parametrize(
    ("term", "body", "fires"),
    [
        ("refund", "refunds", False),
        ("refund~", "Refunded!", True),
        ('"past due"', "PAST\n  due", True),
        ('"hello word"', "word", False),  # the subject ends in "hello"
        ("subject:word", "word", False),
        ("請求書", "先月の請求書を送ってください", True),
        ("請求書", "書類を請求します", False),
    ],
)
def test_terms(term, body, fires):
    assert decide(f"{term} -> a", body=body).certain == fires


@pytest.mark.parametrize("limit", [None, 1, 3])
def test_reasons_are_those_for_a_category_and_then_the_heaviest_against(limit):
    text = "set length typical=9\na -> x -0.1\nb -> x +1\nc -> x -3\nd -> x +2\ne -> x -0.2"
    classifier = Classifier([parse_rules(text)])
    reasons = classifier.reasons(classifier.classify(mail(body="a b c d e")), limit=limit)
    assert [reason.rule.value for reason in reasons] == [2, 1, -3, -0.2, -0.1][:limit]


def test_a_classifier_can_be_sent_to_another_process():
    classifier = pickle.loads(pickle.dumps(Classifier([parse_rules("hello -> a +3")])))
    assert classifier.classify(mail()).category == "a"


@pytest.mark.parametrize(
    ("settings", "weight", "confidence"),
    [
        ("score=2", "+1", 0.8808),
        ("score=2 above=1", "+1", 0.7311),
        ("score=2 above=1", "-1", 0.1192),
    ],
)
def test_scores_above_zero_may_have_their_own_slope(settings, weight, confidence):
    file = parse_rules(f"set calibration {settings}\n* -> x {weight}")
    reread = parse_rules(format_rules(file))
    assert Classifier([reread]).classify(mail()).confidence == confidence


def test_a_decision_can_be_compared_and_explained_in_another_process():
    classifier = Classifier([parse_rules("refund -> billing +2\nrefund & late -> billing +1")])
    decision = classifier.classify(mail(body="a late refund"))
    other, sent = pickle.loads(pickle.dumps((classifier, decision)))
    assert sent == decision != classifier.classify(mail(body="a refund"))
    assert [reason.effect for reason in other.reasons(sent)] == [2, 1]


def test_a_stored_rule_that_tells_two_spellings_of_a_word_apart_loads_and_never_fires():
    learned = "sık & !sik -> old @ 0.99\nsık -> new @ 0.9"
    assert decide(learned=learned, body="SIK").best == "new"


def test_a_path_is_not_taken_for_a_message(tmp_path):
    with pytest.raises(TypeError, match="read_bytes"):
        Classifier([]).classify(tmp_path / "invoice.eml")
