"""`kitcat-mail sort`: apply the rules to mail that is already in a folder."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from kitcat_mail.cli import common
from kitcat_mail.cli.common import plural
from kitcat_mail.cli.idle import warn_of_options
from kitcat_mail.errors import KitcatError

if TYPE_CHECKING:
    from kitcat_mail.config import Mailbox
    from kitcat_mail.trainer.sorting import Plan

_SHOWN = 5  # messages for each folder
_SUBJECT_WIDTH = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="a maildir, or imaps://USER@HOST (default: where the configuration files mail)",
    )
    parser.add_argument("--folder", help="the folder to sort (default: the inbox)")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--apply", action="store_true", help="move the mail, not just preview it")
    action.add_argument("--undo", action="store_true", help="take back the latest --apply")
    parser.add_argument("--verbose", action="store_true", help="list every message that moves")
    common.add_mailbox(parser)
    common.add_min_confidence(parser)
    common.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from contextlib import nullcontext

    from kitcat_mail.cli.jobs import shown_progress
    from kitcat_mail.rules import Classifier
    from kitcat_mail.store.journal import Journal
    from kitcat_mail.trainer import sorting
    from kitcat_mail.trainer.sort_places import open_place

    config, mailbox = common.settings(args)
    state = config.state if config else _user_state()
    journal = Journal.unhurried(state) if config else None
    with (
        open_place(args.source or _own_place(mailbox), mailbox, state) as place,
        place.locked() if args.apply or args.undo else nullcontext(),
    ):
        if args.undo:
            warn_of_options(args, "with --undo", "folder", "min_confidence", "verbose")
            _print_undo(*sorting.undo(place, mailbox, journal), args.json)
            return 0
        classifier, folder = Classifier.load(mailbox.rules), place.folder(args.folder)
        with shown_progress() as progress:
            plan = sorting.plan_sort(folder, classifier, mailbox, journal, progress)
        if args.apply:
            sorting.carry_out(plan, place, mailbox, journal)
    if args.json:
        common.print_json(_as_json(plan, args.apply))
    else:
        _print_moves(plan, None if args.verbose else _SHOWN)
        _print_summary(plan, args.apply)
    return 0


def _own_place(mailbox: "Mailbox") -> str:
    from kitcat_mail.trainer.job import own_folders

    places = own_folders(mailbox)
    if len(places) != 1:
        choices = ", ".join(places) or "a maildir, or imaps://USER@HOST"
        raise KitcatError(f"name the mail to sort: give a SOURCE ({choices})")
    return places[0]


def _user_state() -> Path:
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(base, "kitcat-mail")


def _print_moves(plan: "Plan", limit: int | None) -> None:
    from kitcat_mail.message import printable

    for target, verdicts in sorted(plan.moves.items()):
        print(f"{printable(target)}: {plural(len(verdicts), 'message')}")
        # The least sure are the ones worth a look.
        shown = sorted(verdicts, key=lambda verdict: verdict.decision.confidence)[:limit]
        rows = [
            (
                f"  {decision.confidence:.2f}",
                mail.sender,
                mail.subject[:_SUBJECT_WIDTH] or "(no subject)",
                "(follows its thread)" if decision.by_thread else "",
            )
            for _, mail, decision in shown
        ]
        common.print_table((), rows)
        if hidden := len(verdicts) - len(shown):
            print(f"  and {hidden:,} more, at least as sure; --verbose lists all")
        print()


def _print_summary(plan: "Plan", applied: bool) -> None:
    from kitcat_mail.message import printable

    moving = sum(map(len, plan.moves.values()))
    staying = {
        "unsure": plan.unsure,
        "already in place": plan.at_home,
        "put there by a person": plan.put_by_people,
    }
    total = plural(moving + sum(staying.values()), "message")
    verb = "Moved" if applied else "Would move"
    print(f"{verb} {moving:,} of {total} in {printable(plan.folder.name)}.")
    if reasons := [f"{count:,} {why}" for why, count in staying.items() if count]:
        print(f"Staying: {', '.join(reasons)}.")
    if moving:
        undo = "The same command with --undo in place of --apply moves them back."
        print(undo if applied else "This is a preview: --apply moves them.")


def _print_undo(returned: int, moved: int, as_json: bool) -> None:
    if as_json:
        common.print_json({"moved": moved, "returned": returned})
        return
    rest = " The rest have moved since, or never did." if returned < moved else ""
    print(f"Moved back {returned:,} of {plural(moved, 'message')}.{rest}")


def _as_json(plan: "Plan", applied: bool) -> dict[str, object]:
    return {
        "folder": plan.folder.name,
        "applied": applied,
        "moves": [
            {
                "message_id": mail.message_id or None,
                "category": decision.category,
                "to": target,
                "confidence": decision.confidence,
                "by_thread": decision.by_thread,
            }
            for target, verdicts in sorted(plan.moves.items())
            for _, mail, decision in verdicts
        ],
        "unsure": plan.unsure,
        "in_place": plan.at_home,
        "put_by_people": plan.put_by_people,
    }
