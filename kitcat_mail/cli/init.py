"""`kitcat-mail init`: a working configuration and starter rules. It overwrites nothing."""

import argparse
import shlex
from pathlib import Path

from kitcat_mail.cli import common, init_account
from kitcat_mail.errors import KitcatError, UsageError

_STARTER = Path(__file__).parent / "starter"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        nargs="?",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="where to write (default: here)",
    )
    init_account.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    directory: Path = args.directory
    config, rules = directory / common.CONFIG, directory / "rules" / "starter.rules"
    if config.exists():
        raise KitcatError(f"{config} exists already; edit it, or name another directory")
    if args.imap:
        init_account.set_up_account(directory, args)
    elif args.password_file or args.password_command or args.token_command or args.ca_file:
        raise UsageError("a password, token or --ca-file is for an account: name it with --imap")
    else:
        _write(config)
    if not rules.parent.exists():
        _write(rules)
    print("\nNext:")
    if directory != Path():
        print(f"  cd {shlex.quote(str(directory))}")
    print("  kitcat-mail train" if args.imap else "  kitcat-mail train PATH/TO/SORTED/MAIL")
    print("  kitcat-mail serve")
    return 0


def _write(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write((_STARTER / path.name).read_bytes())
    print(f"wrote {path}")
