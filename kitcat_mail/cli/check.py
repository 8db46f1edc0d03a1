"""`kitcat-mail check`: finds the mistakes that would stop `serve` or keep a rule from working."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kitcat_mail.cli import common
from kitcat_mail.cli.idle import idle_keys

if TYPE_CHECKING:
    from kitcat_mail.config import Config, Mailbox
    from kitcat_mail.rules import Classifier


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_mailbox(parser)


def run(args: argparse.Namespace) -> int:
    config, mailboxes = common.every_mailbox(args)
    if config:
        from kitcat_mail.daemon.actions import check_templates

        check_templates(config)
        for doubt in idle_keys(config, mailboxes):
            common.complain(doubt, "warning")
        for mailbox in mailboxes:
            for doubt in _mail_that_stays(config, mailbox):
                common.complain(doubt, "warning")
        print(f"{args.config or common.CONFIG}: ok")
    passed = [_check(mailbox) for mailbox in mailboxes]
    return 0 if all(passed) else 1


def _check(mailbox: "Mailbox") -> bool:
    from kitcat_mail.rules import Classifier, RuleFolder

    folder = RuleFolder(mailbox.rules)
    folder.refresh()
    for error in folder.errors:
        common.complain(error)
    if folder.errors:
        return False
    classifier = Classifier(folder.files)
    for doubt in (
        *_unread_files(mailbox.rules, classifier),
        *_misspelt_categories(mailbox.rules, classifier),
        *_idle_routes(mailbox, classifier),
    ):
        common.complain(doubt, "warning")
    categories = common.plural(len(classifier.categories), "category", "categories")
    print(f"{mailbox.rules}: ok, {common.plural(classifier.rule_count, 'rule')} for {categories}")
    return True


def _mail_that_stays(config: "Config", mailbox: "Mailbox") -> Iterator[str]:
    if mailbox.relay and mailbox.relay.url in config.listen:
        yield f"the relay {mailbox.relay.url} is our own listener, so nothing would be sent on"
    for name, route in mailbox.routes.items():
        if route.folder and "@" in route.folder and not route.forward:
            hint = f"to forward, write {name}: {{forward: {route.folder}}}"
            yield f"the route '{name}' files mail in a folder named {route.folder} ({hint})"


def _unread_files(directory: Path, classifier: "Classifier") -> Iterator[str]:
    read = {directory / file.path for file in classifier.files}
    for path in sorted(directory.rglob("*.[Rr][Uu][Ll][Ee]*")):
        hidden = any(part[0] in ".#" for part in path.relative_to(directory).parts)
        if path not in read and not hidden and not path.name.endswith("~"):
            yield f"{path} is not read: rules are in NAME.rules, at the top or in learned/"


def _misspelt_categories(directory: Path, classifier: "Classifier") -> Iterator[str]:
    """A slip in a category's name would quietly make a new folder."""
    from difflib import get_close_matches

    from kitcat_mail.names import fold_name
    from kitcat_mail.rules import category_of_file

    names = (name for file in classifier.files if file.learned for name in file.own_categories())
    learned = {fold_name(name): name for name in names}
    for file in classifier.files:
        own = category_of_file(Path(file.path).name)
        meant = {fold_name(own): own} | learned
        for name, rule in {rule.category: rule for rule in reversed(file.rules)}.items():
            place = f"{directory / file.path}:{rule.line}"
            if fold_name(name) in meant:
                continue
            if fold_name(name) == "none":
                yield f"{place}: this makes a folder '{name}' (to leave mail alone, write -> INBOX)"
            elif alike := get_close_matches(fold_name(name), meant, n=1, cutoff=0.8):
                hint = meant[alike[0]]
                yield f"{place}: '{name}' is a category of its own (did you mean '{hint}'?)"


def _idle_routes(mailbox: "Mailbox", classifier: "Classifier") -> Iterator[str]:
    from kitcat_mail.errors import suggest
    from kitcat_mail.names import fold_name

    known = set(map(fold_name, classifier.categories))
    for name in mailbox.routes:
        if fold_name(name) not in known:
            hint = suggest(name, classifier.categories) if known else "there are no rules yet"
            yield f"no rule leads to the route '{name}' ({hint})"
