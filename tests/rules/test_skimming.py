"""Rules that are loaded for one document treat it as all the rules would."""

from hypothesis import given, settings
from hypothesis import strategies as st

from kitcat_mail.errors import FileError
from kitcat_mail.rules import Classifier, Kind, Rule, RuleFile, Test, format_rules, parse_rules
from kitcat_mail.rules.skimming import Skimmer
from support.rules import TERMS, documents


@given(documents)
def test_the_scores_are_the_same_from_fewer_rules(tmp_path_factory, document):
    folder = tmp_path_factory.mktemp("rules")
    tests = [Test(term, low) for term in TERMS for low in (1, 2) if low == 1 or ":" not in term]
    weights = [Rule((test,), "a", Kind.WEIGHT, 1 + number) for number, test in enumerate(tests)]
    (folder / "a.rules").write_text(
        format_rules(RuleFile(rules=tuple(weights))) + "no -> a +1.0\n" * 2
    )
    whole, reduced = Classifier.load(folder), Classifier.load(folder, only_for=document)
    assert reduced.scores(document) == whole.scores(document)
    assert reduced.rule_count < whole.rule_count


_lines = st.tuples(
    st.sampled_from(["absent", "gone~", '"not here"', "from:x@y.z", "a|b", "*", "# c", *TERMS[:3]]),
    st.sampled_from(["", "", "", " > 1", " & absent"]),
    st.sampled_from([" -> a ", " -> a ", " -> a ", ' -> "b c" ', " -> not ", " -> ../a ", " "]),
    st.sampled_from(["+1.0", "+1.0", "-2.5  # x -> a +1.0", "+1.0 x", "@ 0.9", ""]),
    st.sampled_from(["\n", "\n", "\r\n", "\r"]),
).map("".join)


@settings(max_examples=500)
@given(st.lists(_lines, max_size=3).map("".join), st.booleans(), documents)
def test_so_are_the_reasons_the_categories_and_the_errors(lines, after_a_weight, document):
    def outcome(skimmer):
        try:
            file = parse_rules("absent -> a +1.0\n" * after_a_weight + lines, skimmer=skimmer)
        except FileError as error:
            return str(error)
        classifier = Classifier([file])
        decision = classifier.decide(document)
        return {name: classifier.reasons(decision, name) for name in classifier.categories}

    assert outcome(Skimmer(document)) == outcome(None)
