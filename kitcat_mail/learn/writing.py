"""Spells a draft as rule files for people to read."""

from functools import cache

from kitcat_mail.learn.counting import ALWAYS
from kitcat_mail.learn.dataset import Dataset
from kitcat_mail.learn.model import Clause, Draft
from kitcat_mail.rules import LEARNED, Kind, Rule, RuleFile, Test, file_name

_HOW_TO_READ = {
    "weighted": "The weights of the rules that match add up to a score; above 0 means yes.",
    "boosted": "Each numbered group votes yes if a rule above 0.5 in it matches.",
}
_STATED = "A rule that matches gives its confidence; above 0.5 means yes."
_EVIDENCE = "'3 of 4 messages': the rule matched 4 sorted messages, and 3 of them were here."


def write_files(data: Dataset, draft: Draft, method: str) -> list[RuleFile]:
    term = cache(data.tests.term)
    least = data.tests.least

    @cache
    def condition(passed: tuple[int, ...], failed: tuple[int, ...]) -> tuple[Test, ...]:
        """The tests on one term merge into the tightest bounds."""
        lows: dict[str, int] = {}
        highs: dict[str, int] = {}
        for test in passed:
            if test != ALWAYS:
                lows[term(test)] = max(int(least[test]), lows.get(term(test), 0))
        for test in failed:
            high = int(least[test]) - 1
            highs[term(test)] = min(high, highs.get(term(test), high))
        return tuple(
            test for name in lows | highs for test in _within(name, lows.get(name), highs.get(name))
        )

    files = []
    sizes = [int(data.copies[own].sum()) for own in data.members.T]
    for category, size, clauses in zip(data.categories, sizes, draft.clauses, strict=True):
        rules = [
            Rule(
                condition(clause.passed, clause.failed),
                category,
                draft.kind,
                clause.value,
                clause.group,
                comment=_comment(clause, draft.kind),
            )
            for clause in clauses
        ]
        title = f"{category}: learned from {_messages(size)} by the {method} method."
        files.append(
            RuleFile(
                rules=tuple(rules),
                path=f"{LEARNED}/{file_name(category)}",
                learned=True,
                length=draft.length,
                calibration=draft.calibration,
                heading="\n".join((title, _HOW_TO_READ.get(method, _STATED), _EVIDENCE)),
            )
        )
    return files


def _within(term: str, low: int | None, high: int | None) -> tuple[Test, ...]:
    """As the tests will read back from their file, which spells a range as two."""
    if low and high and low < high:
        return Test(term, low), Test(term, 0, high)
    return (Test(term, low or 0, high),)


def _comment(clause: Clause, kind: Kind) -> str:
    if kind is Kind.WEIGHT and clause.passed == (ALWAYS,):
        return "the starting score"
    return f"{clause.hits} of {_messages(clause.fires)}"


def _messages(count: int) -> str:
    return f"{count} message{'s' * (count != 1)}"
