"""Reading and writing rule files."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kitcat_mail.errors import FileError
from kitcat_mail.rules import (
    Kind,
    Length,
    Rule,
    RuleFile,
    Test,
    category_of_file,
    file_name,
    format_rules,
    parse_rules,
)
from support.rules import category_names, rules


def meaning(file):
    """Each rule's outcome and its tightest bounds on each term, which is all that it says."""
    meanings = []
    for rule in file.rules:
        bounds = {}
        for test in rule.tests:
            low, high = bounds.get(test.term, (0, 10**9))
            bounds[test.term] = (
                max(low, test.low),
                high if test.high is None else min(high, test.high),
            )
        meanings.append((bounds, rule.category, rule.kind, rule.value, rule.group))
    return meanings


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("from:@Example.com -> billing", Rule((Test("from:@example.com"),), "billing")),
        (
            'invoice > 1 & "Past due" & !news -> billing @ 0.9',
            Rule(
                (Test("invoice", 2), Test("past due"), Test("news", 0, 0)),
                *("billing", Kind.CONFIDENCE, 0.9),
            ),
        ),
        ("a≥2&b≤1&c=3→x", Rule((Test("a", 2), Test("b", 0, 1), Test("c", 3, 3)), "x")),
        ("subject:webinar -> not billing", Rule((Test("subject:webinar"),), "billing", Kind.VETO)),
        ("* -> billing -1.10", Rule((), "billing", Kind.WEIGHT, -1.1)),
        ("Acme™~ -> x +2", Rule((Test("acme~"),), "x", Kind.WEIGHT, 2)),
        ("refund~ -> Sales EU/2027 +2", Rule((Test("refund~"),), "Sales EU/2027", Kind.WEIGHT, 2)),
        ("[3] a -> x @ 0.2", Rule((Test("a"),), "x", Kind.CONFIDENCE, 0.2, 3)),
        ("請求書 -> 経理", Rule((Test("請 求 書"),), "経理")),
        ('e-mail -> "R&D #1"', Rule((Test("e mail"),), "R&D #1")),
    ],
)
def test_what_a_line_means(line, rule):
    assert parse_rules(line).rules == (msgspec.structs.replace(rule, line=1),)


@pytest.mark.parametrize(
    ("line", "column", "says"),
    [
        ("refund billing", 15, "expected '->'"),
        ("past due -> billing", 6, "quote a phrase"),
        ("refund or invoice -> billing", 8, "a rule for each alternative"),
        ("refund | invoice -> billing", 8, "a rule for each alternative"),
        ("refund -> billing, returns", 11, "a rule for each category"),
        ("refund => billing", 18, "expected '->'"),
        ('"past due -> billing', 1, "never closed"),
        ("refund ->", 10, "expected a category"),
        ("a & -> x", 5, "expected a term"),
        ("a > many -> x", 5, "whole number"),
        ("a -> x @ 90", 8, "write @ 0.9"),
        ("a -> x 0.9", 6, "write a confidence as @ 0.9"),
        ("a -> x (0.9)", 6, "write a confidence as @ 0.9"),
        ("a -> x \N{EN DASH}1", 6, "a weight as +1.5"),
        ("a -> !x", 6, "a veto is 'not x'"),
        ("a -> ../etc", 6, "cannot be a category"),
        ("a -> not x @ 0.5", 12, "veto has no confidence"),
        ("[1] a -> x +1", 9, "only '@' rules"),
        ("a & subjct:b -> x", 5, "did you mean 'subject'"),
        # Rules that the analyzer could never make fire:
        ("c++ -> x", 1, "never part of a word"),
        ("refund* -> x", 1, "refund~"),
        ("me@example.org -> x", 1, "from:me@example.org"),
        ("from:example.org -> x", 1, "from:@example.org"),
        ("attachment:.pdf -> x", 1, "attachment:pdf"),
        ("from:@example.org > 1 -> x", 19, "counts 0 or 1"),
        ("a & !a -> x", 1, "never fire"),
        ("müll & !MÜLL -> x", 1, "never fire"),
        ("a < 0 -> x", 1, "never fire"),
        ("set lenght typical=3", 5, "did you mean 'length'"),
        ("set calibration abve=1", 17, "did you mean 'above'"),
    ],
)
def test_a_mistake_has_a_place_and_a_hint(line, column, says):
    with pytest.raises(FileError) as caught:
        parse_rules(f"# first\r\n\r\n{line}\r\n", "billing.rules")
    assert str(caught.value).startswith(f"billing.rules:3:{column}: ")
    assert says in str(caught.value)
    assert caught.value.hint


@settings(max_examples=300)
@given(st.lists(rules(category_names), max_size=6), st.text(max_size=30))
def test_rules_survive_printing_and_parsing(listed, comment):
    commented = tuple(msgspec.structs.replace(rule, comment=comment) for rule in listed)
    file = RuleFile(rules=commented, length=Length(80.5), heading=comment)
    parsed = parse_rules(format_rules(file))
    assert meaning(parsed) == meaning(file)
    assert parsed.length == file.length


_TOKENS = [
    *("->", "<=", *'→&!*"“”#@+->=~:[]\\./ \t\n\r\0'),
    *[
        "not",
        "set",
        "length",
        "typical=",
        "a",
        "請",
        "from:",
        "subject:",
        "0",
        "1.5",
        "9" * 400,
        "²",
    ],
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(_TOKENS) | st.text(max_size=2), max_size=14).map("".join))
def test_any_text_gives_rules_or_a_located_error(text):
    for attempt in (text, f"a -> {text}", f"{text} -> x"):
        try:
            parsed = parse_rules(attempt)
        except FileError as error:
            assert error.line >= 1
            assert 1 <= error.column <= len(attempt) + 1
        else:
            assert meaning(parse_rules(format_rules(parsed))) == meaning(parsed)


@given(category_names)
def test_a_category_has_a_visible_file_inside_the_folder(name):
    assert "/" not in file_name(name)
    assert file_name(name)[0] not in ".#"
    assert category_of_file(file_name(name)) == name


@given(st.lists(rules(st.sampled_from(["a", "a b"])), max_size=12), st.sampled_from(["", "2 of 3"]))
def test_the_short_cut_reads_a_line_as_the_general_path_does(listed, comment):
    weights = [
        msgspec.structs.replace(rule, tests=rule.tests[:1], comment=comment) for rule in listed
    ]
    text = format_rules(RuleFile(rules=tuple(weights)))
    indented = text.replace("\n", "\n ")
    assert parse_rules(text).rules == parse_rules(indented).rules
