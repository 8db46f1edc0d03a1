"""`kitcat-mail rollback`: restore an earlier set of learned rules."""

import argparse
from pathlib import Path

from kitcat_mail.cli.common import (
    add_mailbox,
    complain,
    local_time,
    positive,
    print_table,
    settings,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "number",
        nargs="?",
        type=positive,
        metavar="SET",
        help="the number of the set (default: the one before the set in force)",
    )
    choice.add_argument("--list", action="store_true", help="show the sets, and restore none")
    add_mailbox(parser)


def run(args: argparse.Namespace) -> int:
    from kitcat_mail.trainer.history import History

    _, mailbox = settings(args)
    if args.list:
        _print_sets(mailbox.rules)
        return 0
    record, notes = History(mailbox.rules).roll_back(args.number)
    print(f"Restored set {record.number}, of {local_time(record.time)}.")
    print("Unattended training leaves it in force until you run `kitcat-mail train` yourself.")
    for note in notes:
        complain(note, "note")
    return 0


def _print_sets(rules: Path) -> None:
    from kitcat_mail.rules import LEARNED
    from kitcat_mail.trainer.history import History, digest_of
    from kitcat_mail.trainer.learned import read_set

    history, live = History(rules), read_set(rules / LEARNED)
    origin = history.origin(live)
    state = "in force" if origin and origin.digest == digest_of(live) else "in force, with edits"
    rows = [
        (
            record.number,
            local_time(record.time),
            "edited by hand" if record.edited else record.method,
            f"{sum(record.sizes.values()):,}",
            len(record.seals),
            state if record == origin else "",
        )
        for record in history.records()
    ]
    if rows:
        print_table(("Set", "Saved", "Method", "Messages", "Categories", ""), rows, "><<>>")
    else:
        print(f"{rules} has no history yet: each training adds a set.")
