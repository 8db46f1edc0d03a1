"""Reads a rule file. The first mistake raises `FileError` with its line, column and a hint.

line      = [rule | setting] ["#" comment]
rule      = ["[" group "]"] ("*" | test {"&" test}) "->" outcome
test      = "!" term | term [(">" | ">=" | "<" | "<=" | "=") count]
outcome   = "not" category | category ["@" confidence | ("+" | "-") weight]
setting   = "set" ("length" | "calibration") {name "=" number}
"""

import hashlib
import re
from functools import lru_cache
from sys import intern
from typing import Any, NoReturn

import msgspec

from kitcat_mail.errors import FileError, suggest
from kitcat_mail.rules.categories import check_category
from kitcat_mail.rules.confidence import Calibration, Length
from kitcat_mail.rules.model import Kind, Rule, RuleFile, Test
from kitcat_mail.rules.skimming import Skimmer
from kitcat_mail.rules.terms import PLAIN_TERM, TERM, TermError, parse_term

MAX_LINE = 100_000
MAX_NUMBER = 1_000_000

SETTINGS: dict[str, type[Length | Calibration]] = {"length": Length, "calibration": Calibration}
BARE_CATEGORY = re.compile(r"\w[\w./-]*")

# Groups are atomic, not possessive: Python before 3.11.5 gets a possessive group wrong.
_NUMBER = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)"
_QUOTED = r'"(?>(?:[^"\\]|\\.)*)"'
# Splits a line into condition, outcome and comment. Conditions and outcomes repeat often
# in learned rules, so each distinct one is parsed once.
_LINE = re.compile(
    r'((?>(?:[^"“#→-]++|"[^"]*+"|“[^”]*+”|-(?!>))*))'
    rf'(?:(?:->|→)((?>(?:[^"#]++|{_QUOTED})*)))?(?:#(.*))?'
)
# A short cut for most learned lines, which it reads as the general path would.
_PLAIN_WEIGHT = re.compile(
    rf"({PLAIN_TERM})(?: > ([0-9])|)"
    r' -> ([^\s"#]{1,200}+|"[^"\\]{1,200}+") ([+-][0-9]{1,3}+\.[0-9]{1,9}+)'
    r"(?: {1,99}+# ([!-~].{0,999}+(?<=[!-~])))?"
).fullmatch
_WEIGHT = Kind.WEIGHT
_GROUP = re.compile(r"\s*\[([0-9]{1,6})\]")
_TEST = re.compile(rf"\s*+(!?)\s*+({TERM})?\s*+(?:(>=|<=|==|[<>=≤≥])\s*+([^\s&]*))?\s*+")
_OUTCOME = re.compile(
    r"\s*+((?i:not)\s++(?![@+−-]))?"
    rf"({_QUOTED}|[^\s@]++(?>(?:\s++[^\s@+−-][^\s@]*+)*))?\s*+(.*)"
)
_STRENGTH = re.compile(rf"([@+−-])\s*({_NUMBER})\s*")
# `billing 0.9` and `billing+1` are slips, and must not become categories for certain.
_SLIP = re.compile(
    r"""[\s(][0-9]*[.,][0-9]+\)?$|\s[01]$|-[0-9]*\.[0-9]+$|[+%",;>→“=]|^'|\s[–—][0-9]"""
)
_OR = re.compile(r"(?i)or\s|[|,]")
_SETTING = re.compile(r"\s*set\s+(\w+)(.*)", re.IGNORECASE)
_ASSIGNMENT = re.compile(rf"(\w+)=([+-]?{_NUMBER})")


class _MistakeError(Exception):
    """An offset into the text being parsed, the problem and a hint."""


def _fail(offset: int, problem: str, hint: str) -> NoReturn:
    raise _MistakeError(offset, problem, hint)


def parse_rules(
    text: str, path: str = "", *, learned: bool = False, skimmer: Skimmer | None = None
) -> RuleFile:
    """Parse the text of the rule file at `path`, or the lines of it that a skimmer picks."""
    rules: list[Rule] = []
    settings: dict[str, Any] = {}
    heading: list[str] = []
    met: dict[str, str] = {}  # the categories of plain weights that the general path has read
    unix = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    for number, line in skimmer.lines(unix) if skimmer else enumerate(unix.split("\n"), 1):
        if (plain := _PLAIN_WEIGHT(line)) and plain[3] in met:
            term, above, spelling, weight, note = plain.groups()
            tests, category, note = _one_test(term, above), met[spelling], intern(note or "")
            rules.append(Rule(tests, category, _WEIGHT, float(weight), None, number, note, path))
            continue
        start = 0
        try:
            condition, outcome, comment = _split(line)
            if outcome is not None:
                tests, group = _condition(condition)
                start = len(condition) + (1 if line[len(condition)] == "→" else 2)
                category, kind, value = _outcome(outcome)
                if group is not None and kind is not Kind.CONFIDENCE:
                    _fail(0, "only '@' rules can vote in a group", "end it as in '@ 0.9'")
                comment = intern(comment.strip()) if comment else ""
                rules.append(Rule(tests, category, kind, value, group, number, comment, path))
                if plain:
                    met[plain[3]] = category
            elif condition.strip():
                _add_setting(condition, settings)
            elif comment is not None and len(heading) == number - 1:
                heading.append(comment.removeprefix(" "))
        except _MistakeError as mistake:
            offset, problem, hint = mistake.args
            raise FileError(path, number, start + offset + 1, problem, hint) from None
    return RuleFile(
        rules=tuple(rules),
        path=path,
        learned=learned,
        heading="\n".join(heading),
        digest=hashlib.sha256(text.encode(errors="replace")).hexdigest(),
        **settings,
    )


def forget_parsed() -> None:
    """Free what was remembered to speed up the parsing of a set of files."""
    for function in (_one_test, _condition, _outcome):
        function.cache_clear()


@lru_cache(maxsize=100_000)
def _one_test(term: str, above: str | None) -> tuple[Test, ...]:
    return (Test(term.strip('"'), int(above or 0) + 1),)


def _split(line: str) -> tuple[str, str | None, str | None]:
    if len(line) > MAX_LINE:
        _fail(MAX_LINE, "this line is too long", f"the limit is {MAX_LINE:,} characters")
    parts = _LINE.match(line)
    assert parts  # every piece of the pattern is optional
    if parts.end() < len(line):
        _fail(parts.end(), "this quote is never closed", 'end the phrase with "')
    return parts[1], parts[2], parts[3]


@lru_cache(maxsize=100_000)
def _condition(text: str) -> tuple[tuple[Test, ...], int | None]:
    numbered = _GROUP.match(text)
    position, group = (numbered.end(), int(numbered[1])) if numbered else (0, None)
    if text[position:].strip() == "*":
        return (), group
    tests, names = [], []
    while True:
        found = _TEST.match(text, position)
        assert found  # every piece of the pattern is optional
        tests.append(_test(found))
        # A stored tree may tell apart two spellings of what is now one word, as in sık & !sik.
        names.append(tests[-1].term if found[2].isascii() else found[2].casefold())
        position = found.end() + 1
        if position > len(text):
            _refuse_contradictions(list(zip(names, tests, strict=True)))
            return tuple(tests), group
        if text[found.end()] != "&":
            hint = 'join tests with &, or quote a phrase as in "past due"'
            if _OR.match(text, found.end()):
                hint = "for 'or', write a rule for each alternative"
            _fail(found.end(), "expected '&' or '->' here", hint)


def _test(found: re.Match[str]) -> Test:
    negation, spelling, comparison, count = found.groups()
    if spelling is None:
        _fail(found.end(1), "expected a term here", "write a word, or * alone to match all mail")
    try:
        term = parse_term(spelling)
    except TermError as error:
        _fail(found.start(2), error.problem, error.hint)
    if comparison is None:
        return Test(term, 0, 0) if negation else Test(term)
    if not count:
        _fail(found.start(3), f"a count must follow '{comparison}'", "the arrow is written ->")
    if negation:
        _fail(found.start(1), "'!' cannot go with a comparison", f"'!{spelling}' means '= 0'")
    if not re.fullmatch("[0-9]{1,6}", count):
        hint = "the arrow is written ->" if count[0] == ">" else "write a whole number, as in > 1"
        _fail(found.start(4), f"'{count}' is not a count", hint)
    bound = int(count)
    low = {">": bound + 1, "<": 0, "<=": 0, "≤": 0}.get(comparison, bound)
    high = None if comparison[0] in ">≥" else bound - (comparison == "<")
    if low > 1 and term.startswith(("from:", "to:", "list:")):
        _fail(found.start(3), f"'{spelling}' counts 0 or 1", "remove the comparison")
    return Test(term, low, high)


def _refuse_contradictions(tests: list[tuple[str, Test]]) -> None:
    least: dict[str, int] = {}
    for name, test in tests:
        least[name] = max(test.low, least.get(name, 0))
    for name, test in tests:
        if test.high is not None and test.high < least[name]:
            _fail(0, "this rule can never fire", f"no count of '{test.term}' passes its tests")


@lru_cache(maxsize=100_000)
def _outcome(text: str) -> tuple[str, Kind, float]:
    found = _OUTCOME.fullmatch(text)
    assert found  # every piece of the pattern is optional
    veto, spelling, rest = found.groups()
    if spelling is None or spelling[0] in "+−-" or spelling.lower() == "not":
        _fail(found.start(2 if spelling else 3), "expected a category here", "as in -> billing")
    category = _category(spelling, found.start(2))
    if not rest:
        return category, Kind.VETO if veto else Kind.CERTAIN, 1.0
    if veto:
        _fail(found.start(3), "a veto has no confidence or weight", "remove it")
    strength = _STRENGTH.fullmatch(rest)
    if not strength:
        _fail(found.start(3), f"cannot read '{rest.strip()}'", "write @ 0.9, +1.5 or -1.5")
    sign, value = strength[1], float(strength[2])
    if sign == "@":
        if value > 1:
            _fail(found.start(3), "a confidence is between 0 and 1", "for 90%, write @ 0.9")
        return category, Kind.CONFIDENCE, value
    if value > MAX_NUMBER:
        _fail(found.start(3), "this weight is too large", f"the limit is {MAX_NUMBER:,}")
    return category, Kind.WEIGHT, value if sign == "+" else -value


@lru_cache(maxsize=1000)
def _category(spelling: str, offset: int) -> str:
    if spelling[0] == '"':
        name = re.sub(r"\\(.)", r"\1", spelling[1:-1])
    else:
        name = " ".join(spelling.split())
        if name[0] == "!":
            _fail(offset, f"'{name}' does not look like a category", f"a veto is 'not {name[1:]}'")
        if _SLIP.search(name):
            hint = f'write a confidence as @ 0.9 and a weight as +1.5, or quote it: "{name}"'
            if re.search(r",\s*[^\W\d]", name):
                hint = f'write a rule for each category, or quote it: "{name}"'
            _fail(offset, f"'{name}' does not look like a category", hint)
    try:
        return check_category(name)
    except ValueError as error:
        _fail(offset, f"{name!r} cannot be a category", str(error))


def _add_setting(text: str, settings: dict[str, Any]) -> None:
    found = _SETTING.fullmatch(text)
    if not found or "=" not in text:
        _fail(len(text.rstrip()), "expected '->' and a category", "as in refund -> billing")
    name = found[1].lower()
    if name not in SETTINGS:
        _fail(found.start(1), f"unknown setting '{name}'", suggest(name, SETTINGS))
    if name in settings:
        _fail(found.start(1), f"'{name}' is set twice", "remove one of the two lines")
    values = {}
    for word in re.finditer(r"\S+", found[2]):
        assignment = _ASSIGNMENT.fullmatch(word[0])
        if not assignment or abs(float(assignment[2])) > MAX_NUMBER:
            _fail(found.start(2) + word.start(), f"cannot read '{word[0]}'", "write name=1.5")
        field, fields = assignment[1].lower(), SETTINGS[name].__struct_fields__
        if field not in fields:
            _fail(
                found.start(2) + word.start(), f"'{name}' has no '{field}'", suggest(field, fields)
            )
        values[field] = float(assignment[2])
    try:
        settings[name] = msgspec.convert(values, SETTINGS[name])
    except msgspec.ValidationError as error:
        _fail(found.start(2), str(error), f"it takes {', '.join(SETTINGS[name].__struct_fields__)}")
