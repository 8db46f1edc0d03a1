"""`kitcat-mail train`: learn rules from sorted folders, once or whenever the folders change."""

import argparse
from typing import TYPE_CHECKING

from kitcat_mail.cli.common import complain, every_mailbox
from kitcat_mail.cli.idle import warn_of_other_methods
from kitcat_mail.cli.jobs import METHODS, add_job, job_from, require_sources, shown_progress
from kitcat_mail.errors import KitcatError, UsageError

if TYPE_CHECKING:
    from kitcat_mail.trainer.job import Job

_SWITCHES = {
    "--dry-run": "say what would change, and change nothing",
    "--verbose": "list every changed rule and every message that would move",
    "--force": "install the rules even if they look worse or a source has emptied",
    "--discard-edits": "do not carry edits in rules/learned into the new rules",
    "--watch": "keep running, and retrain when the folders change",
    "--unattended": "for a timer: log no subjects, and leave a rollback in force",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job(parser)
    parser.add_argument(
        "--method", type=str.lower, choices=METHODS, help=f"the learner (default: {METHODS[0]})"
    )
    for switch, meaning in _SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=meaning)


def run(args: argparse.Namespace) -> int:
    from functools import partial

    from kitcat_mail.cli.outcome import print_outcome
    from kitcat_mail.trainer.training import Status, retrain

    jobs = _jobs(args)
    warn_of_other_methods(args, [job.options.method for job in jobs])
    show = partial(print_outcome, as_json=args.json, verbose=args.verbose)
    if args.watch:
        import logging

        from kitcat_mail.trainer.watch import watch

        logging.basicConfig(level=logging.INFO, format="%(message)s")
        watch(jobs, show)
        return 0
    failed = False
    for job in jobs:
        try:
            with shown_progress() as progress:
                outcome = retrain(job, progress)
        except (KitcatError, OSError) as error:
            if len(jobs) == 1:
                raise
            complain(f"{job.mailbox.name}: {error}")  # the other mailboxes still get their turn
            failed = True
        else:
            show(outcome)
            failed |= outcome.status is Status.REFUSED
    return int(failed)


def _jobs(args: argparse.Namespace) -> list["Job"]:
    """One job, or one for each mailbox of a configuration if nothing singles one out."""
    from dataclasses import replace

    if args.watch and (args.force or args.discard_edits):
        raise UsageError("--force and --discard-edits are for one training, not for --watch")
    config, mailboxes = every_mailbox(args)
    if args.sources and len(mailboxes) > 1:
        raise KitcatError("say with --mailbox which mailbox is to learn from this SOURCE")
    jobs = [job_from(args, config, mailbox, args.method) for mailbox in mailboxes]
    jobs = [job for job in jobs if job.sources] or jobs
    if not jobs[0].sources or (len(jobs) == 1 and not args.watch):
        require_sources(jobs[0])
    if len({job.rules for job in jobs}) < len(jobs):
        raise KitcatError("these mailboxes share a rules folder, so choose one with --mailbox")
    switches = {key: getattr(args, key) for key in ("dry_run", "force", "discard_edits")}
    return [replace(job, unattended=args.unattended or args.watch, **switches) for job in jobs]
