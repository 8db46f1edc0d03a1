import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kitcat_mail.learn import counting
from kitcat_mail.learn.vocabulary import number_words
from kitcat_mail.message import Dictionary, Document
from kitcat_mail.message.dictionary import key
from kitcat_mail.rules import is_writable
from support.rules import FIELDS, WORDS

AWKWARD = ["us", "use", "uses", "using", "mp3", "mp3s", "a", "as", "x" * 41, "café", "cafés"]
texts = st.lists(st.sampled_from(WORDS + AWKWARD), max_size=12).map(" ".join)
fields = st.lists(st.sampled_from([*FIELDS, "from:a*b@example.org"]), unique=True).map(tuple)
mail = st.lists(st.builds(Document, texts, texts, fields), min_size=1, max_size=12)


def tabulate(documents, never=()):
    tests = counting.tabulate(number_words(documents), np.ones(len(documents)), frozenset(never))
    return tests, [tests.term(test) for test in range(1, len(tests.keys))]


@given(mail, st.sampled_from([10**6, 40]))
def test_training_counts_what_the_evaluator_counts(documents, tokens_at_once):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "_TOKENS_AT_ONCE", tokens_at_once)
        tests, terms = tabulate(documents)
    assert all(map(is_writable, terms))
    dictionary = Dictionary({key(term): key(term) for term in terms})
    for number, document in enumerate(documents):
        counts, distinct_words = dictionary.count(document)
        expected = [
            counts[key(t)] >= least for t, least in zip(terms, tests.least[1:], strict=True)
        ]
        assert tests.passes.toarray()[number].tolist() == [True, *expected]
        assert tests.distinct_words[number] == distinct_words


@pytest.mark.parametrize(
    ("never", "gone"),
    [
        ("late", {"late~", "subject:late", "late fees"}),
        ("fee", {"fees~", "subject:fees", "late fees"}),
        ("fee~", {"fees~", "subject:fees", "late fees"}),
        ("late fees", {"late fees"}),
        ("no late fees", {"late fees"}),
        ("subject:late", {"subject:late"}),
        ("subject:fee~", {"subject:fees"}),
        ("from:@example.org", {"from:@example.org"}),
        ("absent", set()),
    ],
)
def test_a_barred_term_takes_with_it_every_term_that_would_match_it(never, gone):
    documents = [Document("late fees", "", ("from:@example.org",))] * 2
    assert {*tabulate(documents)[1]} - {*tabulate(documents, [never])[1]} == gone
