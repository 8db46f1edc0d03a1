"""What `train` and `evaluate` share: the options that describe a training, and its progress."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kitcat_mail.cli.common import add_json, add_mailbox, positive, share
from kitcat_mail.cli.streams import remark
from kitcat_mail.errors import KitcatError

if TYPE_CHECKING:
    from kitcat_mail.config import Config, Mailbox
    from kitcat_mail.trainer.job import Job, Progress

# Spelt out here so that `--help` need not load the learner. A test keeps the two alike.
METHODS = ("weighted", "tree", "boosted", "multiclass", "concepts")
_NUMBERS = ("max_rules", "trees", "tolerance")
_FOLDER_OPTIONS = {
    "unfiled": "a folder whose mail belongs to no category",
    "include": "learn a folder that is normally left out, such as Junk",
    "exclude": "leave out a folder and those below it; * matches any text",
}


def add_job(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="sorted mail: a maildir, a directory of mbox, .eml or .txt folders, a Gmail Takeout "
        "mbox, or imaps://USER@HOST (default: the configuration's)",
    )
    add_mailbox(parser)
    for name, meaning in _FOLDER_OPTIONS.items():
        parser.add_argument(
            f"--{name}", action="append", default=[], metavar="FOLDER", help=meaning
        )
    parser.add_argument(
        "--never",
        action="append",
        default=[],
        type=_term,
        metavar="TERM",
        help="a word, phrase or header term that no learned rule may use",
    )
    parser.add_argument(
        "--max-rules", type=positive, metavar="N", help="the most rules for each category"
    )
    parser.add_argument(
        "--trees",
        type=_trees,
        metavar="N",
        help="for boosted: trees for each category (default: 10)",
    )
    parser.add_argument(
        "--tolerance",
        type=share,
        metavar="P",
        help="for concepts: other mail that a rule may match, as a share of its own (default: 0.1)",
    )
    parser.add_argument(
        "--no-cache", action="store_true", help="neither use nor write the cache of parsed mail"
    )
    add_json(parser)


def job_from(
    args: argparse.Namespace, config: "Config | None", mailbox: "Mailbox", method: str | None
) -> "Job":
    """The mailbox's training. The command line adds to its lists and overrides the rest."""
    from dataclasses import replace

    import msgspec

    from kitcat_mail.trainer.job import Job

    train = mailbox.train
    train = msgspec.structs.replace(
        train,
        sources=tuple(args.sources) or train.sources,
        method=method or train.method,
        **{key: value for key in _NUMBERS if (value := getattr(args, key)) is not None},
        **{key: (*getattr(train, key), *getattr(args, key)) for key in (*_FOLDER_OPTIONS, "never")},
    )
    job = Job.of(msgspec.structs.replace(mailbox, train=train), config)
    return replace(job, cache=None) if args.no_cache else job


def require_sources(job: "Job") -> None:
    """A maildir that only the daemon's settings name may not have been made yet."""
    unmade = [path for path in job.sources if os.path.isabs(path) and not os.path.exists(path)]
    if not job.mailbox.train.sources and len(unmade) == len(job.sources):
        raise KitcatError(
            "name your sorted mail: give a SOURCE, or list it under 'train:' in the configuration"
        )


@contextmanager
def shown_progress() -> Iterator["Progress"]:
    """A bar on a terminal; elsewhere, a line as each stage begins. Both go to stderr."""
    stages: set[str] = set()

    def announce(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            stages.add(stage)
            remark(f"{stage}...")

    if not sys.stderr.isatty():
        yield announce
        return

    from rich.console import Console
    from rich.progress import Progress

    # Rich would redraw from a thread, and mail is parsed in forked processes.
    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task("Looking for mail", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total, refresh=True
        )


def _trees(text: str) -> int:
    if not 3 <= positive(text) <= 100:
        raise argparse.ArgumentTypeError(f"'{text}' is not from 3 to 100")
    return int(text)


def _term(text: str) -> str:
    from kitcat_mail.rules.terms import parse_lone_term

    try:
        return parse_lone_term(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
