"""`kitcat-mail explain`: why a message gets its category, or why a delivered one got it."""

import argparse
import os
import time
from typing import TYPE_CHECKING

from kitcat_mail.cli import common
from kitcat_mail.cli.idle import warn_of_options
from kitcat_mail.errors import KitcatError

if TYPE_CHECKING:
    from kitcat_mail.config import Config
    from kitcat_mail.deciding import Decider
    from kitcat_mail.rules import Classifier, Decision
    from kitcat_mail.store.journal import Entry

_SHOWN = 10
_BY_THREAD = "the thread decided: a reply goes where its conversation lives"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "messages",
        nargs="+",
        metavar="MESSAGE",
        help="a file or folder of mail, - for stdin, or the Message-ID of sorted mail",
    )
    common.add_mailbox(parser)
    common.add_min_confidence(parser)
    parser.add_argument("--all", action="store_true", help="list every rule that fired")


def run(args: argparse.Namespace) -> int:
    from kitcat_mail.deciding import Decider
    from kitcat_mail.store.journal import Journal

    for message_id in filter(_is_message_id, args.messages):
        for entry in _recorded(message_id, common.optional_config(args), args.mailbox):
            _explain_recorded(entry)
    if paths := [name for name in args.messages if not _is_message_id(name)]:
        config, mailbox = common.settings(args)
        classifier, messages = common.rules_and_messages(mailbox.rules, paths)
        journal = Journal(config.state) if config and config.state.is_dir() else None
        for raw in messages:
            _explain_now(raw, Decider(classifier, mailbox, journal), None if args.all else _SHOWN)
    else:
        warn_of_options(args, "on a decision in the journal", "all", "min_confidence")
    return 0


def _is_message_id(name: str) -> bool:
    return ("@" in name or name.startswith("<")) and not os.path.exists(name)


def _explain_now(raw: bytes, decider: "Decider", limit: int | None) -> None:
    from kitcat_mail.message import analyze, parse
    from kitcat_mail.store.threads import links

    message, classifier = parse(raw), decider.classifier
    decision = decider.decide(analyze(message), links(message), time.time())
    _line("Message", f"{message.subject[:200] or '(no subject)'}  {message.message_id}")
    if decision.best is None:
        _line("Decision", "inbox" if decision.by_thread else "inbox: no rule speaks for a category")
    else:
        needed = decider.mailbox.threshold(decision.best)
        shape = ".4f" if 0 < needed - decision.confidence < 0.01 else ".2f"
        verdict = f"{decision.best}, confidence {decision.confidence:{shape}}"
        unsure = f"the best is {verdict}, below {needed:{shape}}"
        _line("Decision", verdict if decision.category else f"inbox: {unsure}")
    if decision.by_thread:
        _line("Thread", _BY_THREAD)
    if decision.best:
        _fired(classifier, decision, decision.best, limit)
    if decision.runner_up:
        _line("Runner-up", f"{decision.runner_up}, confidence {decision.runner_up_confidence:.2f}")
        _fired(classifier, decision, decision.runner_up, limit and limit // 2)
    for category in decision.vetoed:
        _line("Vetoed", category)
        _fired(classifier, decision, category, limit and 1)
    print()


def _fired(
    classifier: "Classifier", decision: "Decision", category: str, limit: int | None
) -> None:
    reasons = classifier.reasons(decision, category)
    shown = reasons[:limit]
    rows = [
        ("", f"{r.path}:{r.line}", r.text, r.rule.comment and f"# {r.rule.comment}") for r in shown
    ]
    common.print_table((), rows)
    if len(reasons) > len(shown):
        print(f"  and {len(reasons) - len(shown):,} more; --all lists them")


def _recorded(message_id: str, config: "Config | None", mailbox: str | None) -> "list[Entry]":
    from kitcat_mail.store.journal import Journal

    if config is None:
        raise KitcatError(f"{message_id} is not a file; to look up a Message-ID, give --config")
    bracketed = f"<{message_id.strip().strip('<>')}>"
    entries = Journal(config.state).lookup(bracketed, mailbox and config.mailbox(mailbox).name)
    if not entries:
        kept = f"which keeps {config.retention_days:g} days and no deferred or refused mail"
        raise KitcatError(f"{message_id} is neither a file nor in the journal, {kept}")
    return entries


def _explain_recorded(entry: "Entry") -> None:
    when = time.strftime("%Y-%m-%d %H:%M:%S %z", time.localtime(entry.time))
    _line("Message", entry.message_id)
    _line("Sorted", f"{when} in mailbox {entry.mailbox}, under rules {entry.fingerprint}")
    folder = entry.folder or "the inbox"
    _line("Folder", f"the inbox; without shadow mode, {folder}" if entry.shadow else folder)
    verdict = f"{entry.best or 'none'}, confidence {entry.confidence:.2f}"
    _line("Decision", verdict if entry.category or not entry.best else f"unsure: {verdict}")
    if entry.by_thread:
        _line("Thread", _BY_THREAD)
    common.print_table((), [("", f"{path}:{line}", text) for path, line, text in entry.reasons])
    if entry.runner_up:
        _line("Runner-up", f"{entry.runner_up[0]}, confidence {entry.runner_up[1]:.2f}")
    print()


def _line(label: str, text: str) -> None:
    from kitcat_mail.message import printable

    print(f"{label + ':':<11}{printable(text)}".rstrip())
