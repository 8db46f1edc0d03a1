"""Prints what a training did, for a person, for a log or as JSON."""

import sys

from kitcat_mail.cli.common import complain, plural, print_json, print_table
from kitcat_mail.learn.options import MIN_MESSAGES
from kitcat_mail.message import printable
from kitcat_mail.rules import LEARNED, format_rule
from kitcat_mail.trainer.changes import Change, Move, speaks_for
from kitcat_mail.trainer.fitting import category_sizes
from kitcat_mail.trainer.training import Outcome, Status

_CATEGORIES_SHOWN, _RULES_SHOWN, _MOVES_SHOWN = 10, 3, 10
_SUBJECT_WIDTH = 60


def print_outcome(outcome: Outcome, as_json: bool, verbose: bool) -> None:
    if as_json:
        print_json(_as_json(outcome))
    else:
        if not outcome.job.unattended or verbose:
            _print_folders(outcome)
        if outcome.changes:
            _print_changes(outcome.changes, verbose)
            _print_moves(outcome, verbose)
        print(printable(_verdict(outcome)))
    sys.stdout.flush()
    for note in outcome.notes:
        complain(note, "note")
    if outcome.refusal:
        severity = "warning" if outcome.status is Status.DRY_RUN else "error"
        complain(outcome.refusal, severity)


def _left_out(outcome: Outcome) -> dict[str, str]:
    small = {
        category: f"too small: {plural(size, 'message')}, and it takes {MIN_MESSAGES}"
        if size < MIN_MESSAGES
        else "too little of it has been read or filed by a person"
        for category, size in category_sizes(outcome.corpus.mail).items()
        if category not in outcome.rule_counts
    }
    return dict(sorted((outcome.corpus.left_out | small).items()))


def _categories(outcome: Outcome) -> list[tuple[str, int, int]]:
    sizes = category_sizes(outcome.corpus.mail)
    learned = sorted(outcome.rule_counts, key=str.casefold)
    return [(name, sizes[name], outcome.rule_counts[name]) for name in learned]


def _print_folders(outcome: Outcome) -> None:
    rows = [(name, f"{size:,}", f"{rules:,}") for name, size, rules in _categories(outcome)]
    if unfiled := sum(not mail.labels for mail in outcome.corpus.mail):
        rows.append(("(unfiled)", f"{unfiled:,}", ""))
    print_table(("Category", "Messages", "Rules"), rows, "<>>")
    print()
    if left_out := _left_out(outcome):
        print_table(("Left out", "Why"), left_out.items())
        print()


def _print_changes(changes: list[Change], verbose: bool) -> None:
    shown = changes
    if not verbose:
        shown = sorted(changes, key=lambda c: -len(c.added) - len(c.removed))[:_CATEGORIES_SHOWN]
    print("Changed rules")
    for category, added, removed, reweighted in shown:
        counts = f"{len(added):,} added, {len(removed):,} removed, {len(reweighted):,} reweighted"
        print(f"  {category}: {counts}")
        for mark, rules in (("+", added), ("-", removed), ("~", reweighted if verbose else [])):
            telling = sorted(rules, key=speaks_for, reverse=True)[:_RULES_SHOWN]
            for rule in rules if verbose else telling:
                print(f"    {mark} {printable(format_rule(rule))}")
    if hidden := len(changes) - len(shown):
        print(f"  and {plural(hidden, 'more category', 'more categories')}; --verbose lists all")
    print()


def _print_moves(outcome: Outcome, verbose: bool) -> None:
    moves, recent = outcome.moves, plural(len(outcome.recent), "recent message")
    print(f"{len(moves) or 'None'} of {recent} would change folder")
    rows = [
        (f"  {move.before or 'Inbox'}", f"-> {move.after or 'Inbox'}", _name(move, outcome))
        for move in (moves if verbose else moves[:_MOVES_SHOWN])
    ]
    if rows:
        print_table((), rows)
    if len(rows) < len(moves):
        print(f"  and {len(moves) - len(rows)} more; --verbose lists all")
    print()


def _name(move: Move, outcome: Outcome) -> str:
    mail = move.mail
    if outcome.job.unattended:  # this goes to a log
        return mail.message_id or "(no Message-ID)"
    return f"{mail.subject[:_SUBJECT_WIDTH] or '(no subject)'}  {mail.message_id}"


def _verdict(outcome: Outcome) -> str:
    place = outcome.job.rules / LEARNED
    rules = plural(outcome.rule_counts.total(), "rule")
    categories = plural(len(outcome.rule_counts), "category", "categories")
    corpus = outcome.corpus
    learned = f"Learned {rules} for {categories} from {plural(outcome.examples, 'message')}"
    if corpus.parsed < len(corpus.mail):
        learned += f" ({corpus.parsed:,} newly read)"
    endings = {
        Status.INSTALLED: f"They are in force in {place} (set {outcome.number}).",
        Status.UNCHANGED: f"They are the rules that {place} already holds.",
        Status.DRY_RUN: f"This was a dry run: {place} is untouched.",
        Status.REFUSED: f"They were not installed: {place} is untouched.",
    }
    return f"{learned}. {endings[outcome.status]}"


def _as_json(outcome: Outcome) -> dict[str, object]:
    return {
        "mailbox": outcome.job.mailbox.name,
        "status": outcome.status,
        "refusal": outcome.refusal or None,
        "set": outcome.number,
        "messages": len(outcome.corpus.mail),
        "newly_read": outcome.corpus.parsed,
        "categories": {
            name: {"messages": size, "rules": rules} for name, size, rules in _categories(outcome)
        },
        "left_out": _left_out(outcome),
        "changes": {
            change.category: {
                kind: [format_rule(rule) for rule in getattr(change, kind)]
                for kind in ("added", "removed", "reweighted")
            }
            for change in outcome.changes or ()
        },
        "moves": [
            {"message_id": move.mail.message_id or None, "from": move.before, "to": move.after}
            for move in outcome.moves
        ],
        "notes": outcome.notes,
    }
