"""The options and the ways of printing that all commands share."""

import argparse
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from kitcat_mail.cli.streams import remark
from kitcat_mail.errors import KitcatError

if TYPE_CHECKING:
    from kitcat_mail.config import Config, Mailbox
    from kitcat_mail.rules import Classifier

CONFIG = Path("config.yaml")


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", type=Path, metavar="FILE", help=f"the configuration (default: {CONFIG})"
    )


def add_mailbox(parser: argparse.ArgumentParser) -> None:
    """--config, --mailbox and --rules, which `settings` reads."""
    add_config(parser)
    parser.add_argument("--mailbox", metavar="NAME", help="which mailbox, if there are several")
    parser.add_argument(
        "--rules",
        type=Path,
        metavar="DIR",
        help="the rules folder (default: the configuration's, or else ./rules)",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_min_confidence(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-confidence",
        type=share,
        metavar="P",
        help="sort only mail that reaches this (default: the configuration's, or else 0.8)",
    )


def load_config(args: argparse.Namespace) -> "Config":
    from kitcat_mail.config import load

    return load(args.config or CONFIG)


def optional_config(args: argparse.Namespace) -> "Config | None":
    """`--rules` by itself means default settings, unless ./config.yaml is about those rules."""
    if args.config or args.mailbox or (not args.rules and CONFIG.exists()):
        return load_config(args)
    if os.path.exists(CONFIG):  # `Path.exists` raises in a directory that we may not enter
        with suppress(KitcatError):  # it may be another program's
            config = load_config(args)
            return config if _owner(config, args.rules) else None
    return None


def _owner(config: "Config", rules: Path | None) -> str | None:
    """The name of the one mailbox that uses a rules folder."""
    place = rules and rules.resolve()
    names = [name for name, each in config.mailboxes.items() if each.rules.resolve() == place]
    return names[0] if len(names) == 1 else None


def settings(args: argparse.Namespace) -> tuple["Config | None", "Mailbox"]:
    """The configuration, if any, and the mailbox with the command line's overrides."""
    from msgspec.structs import replace

    from kitcat_mail.config.schema import DEFAULT_MAILBOX, Mailbox

    config = optional_config(args)
    mailbox = Mailbox(name=DEFAULT_MAILBOX)
    if config:
        mailbox = config.mailbox(args.mailbox or _owner(config, args.rules))
    if args.rules:
        mailbox = replace(mailbox, rules=args.rules)
    if getattr(args, "min_confidence", None) is not None:
        least = args.min_confidence  # a route may still ask for more
        routes = {
            name: replace(route, min_confidence=max(least, route.min_confidence or 0))
            for name, route in mailbox.routes.items()
        }
        mailbox = replace(mailbox, min_confidence=least, routes=routes)
    return config, mailbox


def every_mailbox(args: argparse.Namespace) -> tuple["Config | None", list["Mailbox"]]:
    """As `settings`, but all of the configuration's mailboxes if no option singles one out."""
    if not (args.mailbox or args.rules) and (config := optional_config(args)):
        return config, list(config.mailboxes.values())
    config, mailbox = settings(args)
    return config, [mailbox]


def rules_and_messages(rules: Path, names: list[str]) -> tuple["Classifier", Iterator[bytes]]:
    """The messages in some files and directories, or on stdin for `-`, and rules to sort them."""
    from kitcat_mail.message import analyze, parse
    from kitcat_mail.rules import Classifier
    from kitcat_mail.store.mbox import split_stream
    from kitcat_mail.store.sources import read_messages

    def read(name: str) -> Iterator[bytes]:
        if name == "-" and sys.__stdin__ is None:
            raise KitcatError("stdin is closed")
        found = split_stream(sys.stdin.buffer) if name == "-" else read_messages(Path(name))
        if (first := next(found, None)) is None:
            complain(f"there is no mail in {'stdin' if name == '-' else name}", "warning")
        return found if first is None else chain([first], found)

    messages = chain.from_iterable(map(read, names))
    first = list(islice(messages, 2))
    only = analyze(parse(first[0])) if len(first) == 1 else None
    return Classifier.load(rules, only_for=only), chain(first, messages)


def complain(problem: Exception | str, severity: str = "error") -> None:
    """Print one line on stderr."""
    from kitcat_mail.message import printable

    if isinstance(problem, OSError) and problem.filename:
        problem = f"{problem.filename}: {problem.strerror}"
    remark(f"{severity}: {printable(str(problem))}")


def print_json(value: object) -> None:
    import json

    print(json.dumps(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> None:
    """Print aligned columns; `align` has a `<` or `>` for each. Any text is safe in a cell."""
    from rich.cells import cell_len

    from kitcat_mail.message import printable

    table = [[printable(str(cell)) for cell in row] for row in [header, *rows] if row]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = []
        for cell, width, side in zip(row, widths, align.ljust(len(row), "<"), strict=True):
            padding = " " * (width - cell_len(cell))
            cells.append(padding + cell if side == ">" else cell + padding)
        print("  ".join(cells).rstrip())


def plural(count: int, noun: str, nouns: str = "") -> str:
    """As in `1 rule`, `1,204 rules` and, given the plural, `2 categories`."""
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def positive(text: str) -> int:
    """An argument type."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def share(text: str) -> float:
    """An argument type."""
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number from 0 to 1")
