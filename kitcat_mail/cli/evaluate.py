"""`kitcat-mail evaluate`: measure how well rules sort mail that they have not seen."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from kitcat_mail.cli.common import add_min_confidence, complain, positive, settings
from kitcat_mail.cli.idle import warn_of_options, warn_of_other_methods
from kitcat_mail.cli.jobs import METHODS, add_job, job_from, require_sources, shown_progress
from kitcat_mail.errors import KitcatError, UsageError, suggest

if TYPE_CHECKING:
    from kitcat_mail.trainer.evaluation import Evaluation
    from kitcat_mail.trainer.job import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job(parser)
    parser.add_argument(
        "--method",
        action="extend",
        default=[],
        type=_methods,
        metavar="NAME",
        help=f"{', '.join(METHODS)}; several, or 'all', are compared (default: {METHODS[0]})",
    )
    split = parser.add_mutually_exclusive_group()
    split.add_argument(
        "--test", metavar="SOURCE", help="test on this mail (default: the newest fifth of SOURCE)"
    )
    split.add_argument("--folds", type=positive, metavar="N", help="cross-validate in N folds")
    parser.add_argument(
        "--replay",
        action="store_true",
        help="take the test mail in date order, and learn each message's folder after deciding",
    )
    add_min_confidence(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a report page")
    parser.epilog = "With --rules, the rules in that folder are scored, hand edits included."


def run(args: argparse.Namespace) -> int:
    from kitcat_mail.cli.scores import print_evaluation

    if args.folds == 1:
        raise UsageError("cross-validation takes at least 2 folds")
    if args.replay and (args.folds or args.rules):
        raise UsageError("--replay learns as it goes, so it cannot go with --folds or --rules")
    if args.html and not args.html.parent.is_dir():
        raise KitcatError(f"cannot write {args.html}: there is no directory {args.html.parent}")
    evaluation = _evaluate(args, job_from(args, *settings(args), method=None))
    if args.html:
        from kitcat_mail.trainer.report import render

        args.html.write_text(render(evaluation), encoding="utf-8")
    print_evaluation(evaluation, args.json)
    for note in evaluation.notes:
        complain(note, "note")
    if args.html and not args.json:
        print(f"\nThe report is in {args.html}")
    return 0


def _evaluate(args: argparse.Namespace, job: "Job") -> "Evaluation":
    from kitcat_mail.trainer.evaluation import evaluate

    methods = list(dict.fromkeys(args.method)) or ([] if args.rules else [job.options.method])
    warn_of_other_methods(args, methods)
    if not methods:
        warn_of_options(args, "with --rules and no --method", "max_rules", "never", "folds")
    if methods or not args.test:
        require_sources(job)
    elif args.sources:
        complain("SOURCE has no effect with --rules, --test and no --method", "warning")
    with shown_progress() as progress:
        return evaluate(
            job,
            methods,
            existing=bool(args.rules),
            test=args.test,
            folds=args.folds,
            replay=args.replay,
            progress=progress,
        )


def _methods(text: str) -> list[str]:
    names = [name.strip() for name in text.lower().split(",")]
    if names == ["all"]:
        return list(METHODS)
    for name in names:
        if name not in METHODS:
            raise argparse.ArgumentTypeError(f"unknown method '{name}' ({suggest(name, METHODS)})")
    return names
