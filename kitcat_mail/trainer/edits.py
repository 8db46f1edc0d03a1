"""Carries what people have changed in `rules/learned/` into the next training's files.

Each learned file states a checksum of its text as learned. A file that no longer matches it has
been edited, and the checksum finds the original in the history. The lines that a person added or
changed go to a section at the end of the new file, and a rule that they deleted is listed there
as removed. That section is itself an edit, so it is carried on until a person deletes it.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from kitcat_mail.errors import FileError, KitcatError
from kitcat_mail.message.dictionary import key
from kitcat_mail.names import shown_name
from kitcat_mail.rules import LEARNED, Rule, RuleFile, format_rule, format_rules, parse_rules
from kitcat_mail.rules.folder import MAX_FILE_SIZE
from kitcat_mail.rules.parser import SETTINGS
from kitcat_mail.textfile import read_text
from kitcat_mail.trainer.learned import RuleSet

_SEAL = "# Retraining keeps your edits to this file. Checksum as learned: "
_SEAL_LINE = re.compile(re.escape(_SEAL.encode()) + rb"([0-9a-f]{12})[ \r]*\n")
_HEADING = re.compile(r"(?:#.*\n)*")
_OWN_SECTION = "# Your edits. Delete a line to let the trainer decide again."
_REMOVED = "# removed: "
_WAY_OUT = "or pass --discard-edits, which keeps a copy in the history"


Edits = dict[str, list[str]]
"""The lines that people have written, by the name of their file."""


def seal_of(content: bytes) -> str:
    """The checksum that a file states, if any."""
    found = _SEAL_LINE.search(content)
    return found[1].decode() if found else ""


def is_edited(content: bytes) -> bool:
    return seal_of(content) != _checksum(_SEAL_LINE.sub(b"", content, count=1))


def find_edits(
    rules: Path,
    live: RuleSet,
    seals: Mapping[str, str],
    original: Callable[[str, str], bytes | None],
) -> Edits:
    """`seals` are those of the set as installed; `original` finds a file by name and checksum."""
    found: Edits = {}
    for name, content in live.items():
        if not is_edited(content):
            continue
        path = rules / LEARNED / name
        try:
            text = read_text(path, MAX_FILE_SIZE)
            kept = parse_rules(text, str(path))
        except FileError as error:
            raise KitcatError(f"{error}; mend this edit, {_WAY_OUT}") from None
        if not is_edited(text.encode()):
            continue  # only saved with other line ends
        seal = seal_of(content) or seals.get(name)
        installed = original(name, seal) if seal else b""
        if installed is None:
            raise KitcatError(
                f"{path} has been edited, and its original is not in the history to show how; "
                f"move your changes to {rules / name} and delete this file, {_WAY_OUT}"
            )
        learned = installed.decode("utf-8-sig").partition(_OWN_SECTION)[0]
        if lines := _differences(learned, text, kept):
            found.setdefault(shown_name(name), []).extend(lines)
    return found


def compose(files: Iterable[RuleFile], edits: Edits) -> RuleSet:
    """The text of the new set: the learned files, with the edits carried into them."""
    texts = {}
    for file in files:
        name = Path(file.path).name
        texts[name] = _sealed(format_rules(_overrule(file, edits[name]) if name in edits else file))
    for name, lines in edits.items():
        learned = f"{texts[name]}\n{_OWN_SECTION}\n" if name in texts else ""
        texts[name] = learned + "".join(f"{line}\n" for line in lines)
    return {name: text.encode() for name, text in sorted(texts.items())}


def _overrule(file: RuleFile, lines: list[str]) -> RuleFile:
    """The learned file, less the rules and settings that these lines replace or remove."""
    own = parse_rules("\n".join(lines))
    removed = [_rule_in(line[len(_REMOVED) :]) for line in lines if line.startswith(_REMOVED)]
    overruled = {_identity(rule) for rule in (*own.rules, *removed) if rule}
    rules = tuple(rule for rule in file.rules if _identity(rule) not in overruled)
    return replace(file, rules=rules, **{name: None for name in SETTINGS if getattr(own, name)})


def _differences(learned: str, text: str, kept: RuleFile) -> list[str]:
    """The lines that were added or changed, then a line for each rule that was deleted."""
    rules = parse_rules(learned).rules
    unchanged = (*learned.splitlines(), *map(format_rule, rules), _OWN_SECTION, "")
    known = {" ".join(line.split()) for line in unchanged}
    added = [line.rstrip() for line in text.split("\n") if " ".join(line.split()) not in known]
    present = set(map(_identity, kept.rules))
    gone = [rule for rule in rules if _identity(rule) not in present]
    if len(gone) == len(rules):
        return added  # written afresh: the few rules that would escape such a list could mislead
    return added + [_REMOVED + format_rule(rule) for rule in gone]


def _identity(rule: Rule) -> Hashable:
    """What a rule keeps when its weight changes, or a stem is spelt by another of its words."""
    tests = frozenset((key(test.term), test.low, test.high) for test in rule.tests)
    return rule.group, tests, rule.category, rule.kind


def _rule_in(line: str) -> Rule | None:
    try:
        return next(iter(parse_rules(line).rules), None)
    except FileError:
        return None  # just a comment


def _sealed(text: str) -> str:
    heading = _HEADING.match(text)
    assert heading  # it may be empty
    return f"{heading[0]}{_SEAL}{_checksum(text.encode())}\n{text[heading.end() :]}"


def _checksum(content: bytes) -> str:
    return sha256(content).hexdigest()[:12]
