import random
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kitcat_mail.errors import KitcatError
from kitcat_mail.learn import weighing
from kitcat_mail.learn.learner import learn
from kitcat_mail.learn.options import METHODS, Example, Options
from kitcat_mail.message import Dictionary, Document, fold
from kitcat_mail.message.dictionary import key
from support.examples import FILLER, about, classifier_of, document, folder, mailbox
from support.folders import TOPICS
from support.rules import documents

every_method = pytest.mark.parametrize("method", METHODS)


def trained(examples, method="weighted", **options):
    return classifier_of(learn(examples, Options(method, **options)))


@every_method
def test_a_small_mailbox_sorts_new_mail(method):
    classifier = trained(mailbox(20), method)
    decisions = [
        (e, classifier.decide(e.document)) for t in TOPICS for e in folder(t, 20, start=99)
    ]
    assert sum({decision.category} == e.labels for e, decision in decisions) >= 64
    assert all(decision.category in {None, *e.labels} for e, decision in decisions)


@every_method
def test_the_rules_do_not_depend_on_the_order_of_the_mail(method):
    examples = mailbox() + folder("billing", 5)
    shuffled = random.Random(1).sample(examples, len(examples))
    assert learn(examples, Options(method)).files == learn(shuffled, Options(method)).files


@every_method
@pytest.mark.parametrize("limit", [1, 2, 5])
def test_no_category_has_more_rules_than_the_limit(method, limit):
    classifier = trained(mailbox(), method, max_rules=limit)
    assert all(0 < len(file.rules) <= limit for file in classifier.files)
    assert all(any(rule.tests for rule in file.rules) for file in classifier.files)


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_under_a_tight_limit_each_of_many_folders_gets_mail(limit):
    topics = {f"folder {n}": " ".join(f"w{n}x{word}" for word in range(12)) for n in range(30)}
    examples = [e for name, words in topics.items() for e in folder(name, 8, words)]
    classifier = trained(examples, max_rules=limit)
    assert [classifier.decide(document(words)).best for words in topics.values()] == list(topics)


@pytest.mark.parametrize("limit", [1, 2, 3, 10, 99])
@pytest.mark.parametrize("dated", [False, True])
def test_under_a_tight_limit_a_catch_all_folder_takes_no_mail_by_default(limit, dated):
    """The shortest description of such a folder is: whatever is not billing."""
    anything = " ".join(f"w{word}" for word in range(300))
    examples = folder("other", 700, anything) + folder("billing", 100)
    if dated:
        random.Random(0).shuffle(examples)
        examples = [replace(e, date=number) for number, e in enumerate(examples, 1)]
    classifier = trained(examples, max_rules=limit)
    decision = classifier.decide(document("volcano penguin", fields=()))
    assert decision.confidence <= 0.5
    assert decision.categories == []
    assert all(rule.value > 0 for file in classifier.files for rule in file.rules if rule.tests)


@every_method
def test_barred_terms_are_never_learned(method):
    def terms(**options):
        files = trained(mailbox(), method, **options).files
        return " ".join(test.term for file in files for rule in file.rules for test in rule.tests)

    barred = frozenset(TOPICS["billing"].split()[:6])
    assert any(word in terms() for word in barred)
    assert not any(word in terms(never=barred) for word in barred)


@every_method
def test_each_comment_counts_the_messages_that_its_rule_matches(method):
    examples = mailbox() + folder("billing", 5) + folder(None, 5, TOPICS["billing"], start=50)
    rules = [rule for file in trained(examples, method).files for rule in file.rules if rule.tests]
    terms = {key(test.term) for rule in rules for test in rule.tests}
    dictionary = Dictionary({term: term for term in terms})
    counted = [(example.labels, dictionary.count(example.document)[0]) for example in examples]
    assert rules
    for rule in rules:
        matched = [rule.category in labels for labels, counts in counted if rule.fires(counts)]
        assert re.fullmatch(f"{sum(matched)} of {len(matched)} messages?", rule.comment)


@every_method
def test_a_file_opens_with_the_words_of_its_topic(method):
    for file in trained(mailbox(40), method).files:
        for rule in [rule for rule in file.rules if rule.tests][:2]:
            assert rule.tests[0].term.rstrip("~") in TOPICS[rule.category].split()


@pytest.mark.parametrize("method", [method for method in METHODS if method != "multiclass"])
def test_a_message_may_have_several_categories_or_none(method):
    def both(number):
        halves = about(TOPICS["billing"], number), about(TOPICS["jobs"], number)
        return document(" ".join(half.body for half in halves))

    chatter = "lunch weather football holiday garden concert"
    examples = mailbox(40) + folder(None, 40, chatter)
    examples += [Example(both(number), frozenset(["billing", "jobs"])) for number in range(20)]
    classifier = trained(examples, method)
    assert classifier.decide(both(99)).categories == ["billing", "jobs"]
    assert classifier.decide(about(chatter, 99)).categories == []


@every_method
def test_one_category_can_be_learned_against_unfiled_mail(method):
    classifier = trained(folder("billing", 30) + folder(None, 30, TOPICS["jobs"]), method)
    assert classifier.decide(document(TOPICS["billing"])).category == "billing"
    assert classifier.decide(document(TOPICS["jobs"])).category is None


def test_words_that_matter_only_together_become_a_conjunction():
    cases = [("a", "card lost"), ("a", "parcel found"), ("b", "card found"), ("b", "parcel lost")]
    examples = [
        Example(document(words.replace(" ", f" {n} {FILLER[n % 9]} ")), frozenset([label]))
        for size, (label, words) in zip((60, 30, 40, 50), cases, strict=True)
        for n in range(size)
    ]
    classifier = trained(examples)
    for label, words in cases:
        assert classifier.decide(document(words.replace(" ", " is now "))).best == label


def test_mail_in_a_script_without_spaces_is_learned():
    topics = {"請求": "請求書 支払い 領収書 返金 金額", "配送": "配達 荷物 追跡 住所 遅延"}

    def message(name, number):
        words = random.Random(number).sample(topics[name].split(), 3)
        return Document("", fold("について".join(words) + "お願いします"))

    examples = [Example(message(t, n), frozenset([t])) for t in topics for n in range(20)]
    assert [trained(examples).decide(message(t, 99)).category for t in topics] == list(topics)


def test_one_correction_turns_the_next_message_like_it():
    def complaint(number):
        text = f"{about(TOPICS['billing'], number).body} fraud stolen identity police"
        return document(text, "fraud report", ("from:risk@example.net", "from:@example.net"))

    examples = mailbox(100)
    assert trained(examples).decide(complaint(2)).category == "billing"
    examples.append(Example(complaint(1), frozenset(["technical"]), weight=3))
    classifier = trained(examples)
    assert classifier.decide(complaint(2)).category == "technical"
    assert classifier.decide(about(TOPICS["billing"], 999)).category == "billing"


def test_where_a_topic_is_filed_lately_outweighs_where_it_used_to_be():
    def period(start, size, home):
        homes = {"jobs": TOPICS["jobs"], home: TOPICS["billing"]}
        return [
            Example(about(words, number), frozenset([name]), date=number)
            for name, words in homes.items()
            for number in range(start, start + size)
        ]

    classifier = trained(period(1, 500, "old") + period(501, 300, "new"))
    assert classifier.decide(about(TOPICS["billing"], 9999)).best == "new"


def test_saving_memory_on_a_large_mailbox_does_not_change_the_rules(monkeypatch):
    topics = [" ".join(f"w{topic}x{word}" for word in range(10)) for topic in range(60)]
    examples = [e for n, words in enumerate(topics) for e in folder(f"folder {n}", 6, words)]
    copied = learn(examples, Options())
    monkeypatch.setattr(weighing, "_TOO_LARGE_TO_COPY", 0)
    assert learn(examples, Options()) == copied


def test_mail_without_any_label_is_refused():
    with pytest.raises(KitcatError, match="no sorted mail"):
        learn(folder(None, 5, TOPICS["jobs"]), Options())


examples = st.builds(
    Example,
    documents | st.just(Document("", "")),
    st.frozensets(st.sampled_from("abc"), max_size=2),
    st.none() | st.floats(-1e9, 1e12),
    st.sampled_from([1.0, 1.0, 0.25, 3.0]),
)


@every_method
@pytest.mark.filterwarnings("error")
@settings(max_examples=30)
@given(st.lists(examples, min_size=1, max_size=12).filter(lambda some: some[0].labels))
def test_any_mailbox_however_odd_gives_rule_files_that_load(method, some):
    learned = learn(some, Options(method))
    assert len(learned.files) == len({label for example in some for label in example.labels})
    assert 0 <= classifier_of(learned).decide(some[0].document).confidence < 1
