"""The `kitcat-mail` command. Each subcommand is a module here, imported only when it is run."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from kitcat_mail import __version__
from kitcat_mail.cli import streams
from kitcat_mail.errors import KitcatError, UsageError, suggest

COMMANDS = {
    "init": "write a working configuration and starter rules",
    "train": "learn rules from mail that is already sorted into folders",
    "evaluate": "measure how well rules sort mail that they have not seen",
    "serve": "run the daemon, which sorts mail as it arrives",
    "classify": "print the category of each message",
    "explain": "say why a message gets, or got, its category",
    "check": "look for mistakes in the configuration and the rules",
    "status": "show the daemon's rules, reload errors and counts",
    "sort": "apply the rules to mail that is already in a folder",
    "rollback": "restore an earlier set of learned rules",
    "filter": "add our headers to one message, from stdin to stdout",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """In Python 3.11.2, argparse's own fails if stderr does."""
        streams.remark(f"{self.format_usage()}{self.prog}: error: {message}")
        self.exit(2)


def main(arguments: Sequence[str] | None = None) -> int:
    streams.prepare()
    atexit.register(gc.freeze)  # a last collection would be a tenth of a short command's time
    status, failure = 0, None
    try:
        status = _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        status = 130
    except (KitcatError, OSError) as error:
        failure = error
    if (unwritten := streams.finish(sys.stdout)) and not isinstance(failure, KitcatError):
        failure = OSError(unwritten.errno, unwritten.strerror, "stdout")
    if isinstance(failure, BrokenPipeError):  # as after `| head`
        status = 141
    elif failure:
        from kitcat_mail.cli.common import complain

        complain(failure)
        status = 2 if isinstance(failure, UsageError) else 1
    streams.finish(sys.stderr)
    return status


def _run(arguments: Sequence[str]) -> int:
    try:
        args = _parse(*arguments or ["--help"])
        return int(args.run(args))
    except SystemExit as end:  # from argparse, or on SIGTERM
        if end.code and arguments[0] == "filter":
            return os.EX_USAGE  # mail programs read sysexits.h codes
        return int(end.code or 0)


def _parse(command: str, *arguments: str) -> argparse.Namespace:
    if command not in COMMANDS:
        _help_or_refuse(command)
    summary, module = COMMANDS[command], import_module(f"{__name__}.{command}")
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = _Parser(f"kitcat-mail {command}", description=description)
    module.add_arguments(parser)
    return parser.parse_args(arguments, argparse.Namespace(run=module.run))


def _help_or_refuse(word: str) -> NoReturn:
    parser = _Parser(
        prog="kitcat-mail",
        description="Sort mail by rules that are learned from your folders and that you can read.",
        epilog="Run `kitcat-mail COMMAND --help` for a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"kitcat-mail {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary)
    if word.startswith("-"):
        parser.parse_known_args([word])  # --help and --version end here
        parser.error(f"the command comes first, as in: kitcat-mail COMMAND {word}")
    parser.error(f"unknown command '{word}' ({suggest(word, COMMANDS)})")
