"""`kitcat-mail status`: whether the daemon runs, with which rules, and what it has sorted."""

import argparse
import time
from typing import TYPE_CHECKING

from kitcat_mail.cli import common
from kitcat_mail.errors import KitcatError

if TYPE_CHECKING:
    from kitcat_mail.config import Config
    from kitcat_mail.daemon.status import Status

NOT_RUNNING = 3  # as with init scripts and systemctl


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_config(parser)
    common.add_json(parser)


def run(args: argparse.Namespace) -> int:
    import msgspec

    from kitcat_mail.daemon.status import read_status

    config = _config(args)
    status, filed = read_status(config), _filed(config)
    if args.json:
        details = msgspec.to_builtins(status) if status else {}
        common.print_json({"running": status is not None, **details, "filed": filed})
    else:
        _print_daemon(status, config)
        if filed:
            print()
            rows = [
                (
                    row["mailbox"],
                    row["category"] or "(inbox)",
                    f"{row['last_day']:,}",
                    f"{row['total']:,}",
                )
                for row in filed
            ]
            total = f"{config.retention_days:g} days"
            common.print_table(("Mailbox", "Filed under", "24 hours", total), rows, "<<>>")
    return 0 if status else NOT_RUNNING


def _config(args: argparse.Namespace) -> "Config":
    """A mistake in the file must not hide a daemon that runs on with the last good version."""
    from kitcat_mail.config.loader import salvage
    from kitcat_mail.daemon.status import read_status

    try:
        return common.load_config(args)
    except KitcatError:
        config = salvage(args.config or common.CONFIG)
        if read_status(config) is None:
            raise
        return config


def _filed(config: "Config") -> list[dict[str, object]]:
    from kitcat_mail.store.journal import DAY, Journal, JournalError

    journal = Journal(config.state)
    try:
        total, recent = journal.counts(), journal.counts(time.time() - DAY)
    except JournalError as error:
        common.complain(error, "warning")
        return []
    return [
        {"mailbox": key[0], "category": key[1], "last_day": recent.get(key, 0), "total": count}
        for key, count in sorted(total.items(), key=lambda item: (item[0][0], -item[1]))
    ]


def _print_daemon(status: "Status | None", config: "Config") -> None:
    if status is None:
        print(f"No daemon is running with {config.path}")
        return
    workers = common.plural(status.workers, "worker")
    started = common.local_time(status.started)
    rows = [("Running:", f"since {started}, process {status.pid}, {workers}")]
    rows += [("Listening:", endpoint) for endpoint in status.listen]
    rows.append(("Loaded:", common.local_time(status.loaded)))
    for name, mailbox in status.mailboxes.items():
        rules = common.plural(mailbox.rules, "rule")
        categories = common.plural(mailbox.categories, "category", "categories")
        counts = ", ".join(f"{count:,} {result}" for result, count in mailbox.messages.items())
        rows += [
            ("Mailbox:", name + ", in shadow mode" * mailbox.shadow),
            (
                "",
                f"{rules} for {categories} from {mailbox.rules_directory} ({mailbox.fingerprint})",
            ),
            ("", f"{counts or 'no mail'} since the start"),
        ]
    rows += [("Error:", error) for error in status.errors]
    common.print_table((), rows)
