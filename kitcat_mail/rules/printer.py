"""Writes rules as text that the parser reads back as the same rules."""

import re
from functools import lru_cache

import msgspec

from kitcat_mail.message import printable
from kitcat_mail.rules.model import WEIGHT_DECIMALS, Kind, Rule, RuleFile, Test
from kitcat_mail.rules.parser import BARE_CATEGORY, SETTINGS
from kitcat_mail.rules.terms import format_term

_COMMENT_COLUMN = 55


def format_rules(file: RuleFile) -> str:
    """The whole text of a rule file: heading, settings, then a rule a line."""
    heading = [f"# {printable(line)}".rstrip() for line in file.heading.splitlines()]
    settings = [
        f"set {name} {_assignments(setting)}"
        for name in SETTINGS
        if (setting := getattr(file, name)) is not None
    ]
    rules = [
        f"{format_rule(rule):<{_COMMENT_COLUMN}} # {printable(rule.comment)}"
        if rule.comment
        else format_rule(rule)
        for rule in file.rules
    ]
    return "\n".join("\n".join(block) + "\n" for block in (heading, settings, rules) if block)


def format_rule(rule: Rule) -> str:
    """One rule, without its comment."""
    group = "" if rule.group is None else f"[{rule.group}] "
    outcome = _category(rule.category)
    if rule.kind is Kind.WEIGHT:
        outcome += f" {'-' if rule.value < 0 else '+'}{_number(abs(rule.value))}"
    elif rule.kind is Kind.CONFIDENCE:
        outcome += f" @ {_number(rule.value)}"
    elif rule.kind is Kind.VETO:
        outcome = f"not {outcome}"
    return f"{group}{format_condition(rule.tests)} -> {outcome}"


def format_condition(tests: tuple[Test, ...]) -> str:
    """The left side of a rule. A test with two bounds is written as two tests."""
    return " & ".join(map(_test, tests)) or "*"


@lru_cache(maxsize=4096)
def _test(test: Test) -> str:
    term = format_term(test.term)
    if test.high is None:
        return {0: f"{term} >= 0", 1: term}.get(test.low) or f"{term} > {test.low - 1}"
    if test.low == test.high:
        return f"{term} = {test.low}" if test.low else f"!{term}"
    upper = f"{term} <= {test.high}"
    return f"{_test(Test(test.term, test.low))} & {upper}" if test.low else upper


@lru_cache(maxsize=1000)
def _category(name: str) -> str:
    if BARE_CATEGORY.fullmatch(name) and not re.search(r"^not$|-[0-9]*\.[0-9]+$", name.lower()):
        return name
    return '"' + re.sub(r'["\\]', r"\\\g<0>", name) + '"'


def _assignments(setting: msgspec.Struct) -> str:
    fields = msgspec.structs.asdict(setting).items()
    return " ".join(f"{name}={_number(value)}" for name, value in fields if value is not None)


@lru_cache(maxsize=1000)
def _number(value: float) -> str:
    """Two decimals, or more where they are not zeros."""
    text = f"{value:z.{WEIGHT_DECIMALS}f}"
    spare = WEIGHT_DECIMALS - 2
    return text[:-spare] + text[-spare:].rstrip("0")
