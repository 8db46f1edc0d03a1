"""What keeping up is worth on the Enron mailboxes: `python -m benchmarks.replay CORPORA_DIR`.

Choose settings with --validate, which replays the newest quarter of train/ and never opens test/.
"""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.accuracy import read
from kitcat_mail.cli.common import print_table
from kitcat_mail.learn.options import Options
from kitcat_mail.rules import DEFAULT_MIN_CONFIDENCE, Decision
from kitcat_mail.trainer.fitting import fit, read_back
from kitcat_mail.trainer.mail import Mail
from kitcat_mail.trainer.replay import replay

MAILBOXES = ("enron-beck-s", "enron-farmer-d", "enron-lokay-m")
COLUMNS = ("Trained once", "Replay", "Sorted", "Right of those")


def right(decisions: Iterable[Decision], test: Sequence[Mail]) -> list[bool]:
    return [decision.best in mail.labels for decision, mail in zip(decisions, test, strict=True)]


def measure(mailbox: Path, validate: bool) -> list[float]:
    train = read(mailbox / "train")
    if validate:
        train, test = train[: len(train) * 3 // 4], train[len(train) * 3 // 4 :]
    else:
        test = read(mailbox / "test")
    once = read_back(fit(train, Options()).files)
    decisions = list(replay(train, test, Options(), DEFAULT_MIN_CONFIDENCE))
    results = right(decisions, test)
    filed = [ok for ok, decision in zip(results, decisions, strict=True) if decision.category]
    unaided = right((once.decide(mail.document) for mail in test), test)
    return [fmean(unaided), fmean(results), len(filed) / len(test), fmean(filed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--validate", action="store_true")
    args = parser.parse_args()
    table = {name: measure(args.corpora / name, args.validate) for name in MAILBOXES}
    table["mean"] = [fmean(column) for column in zip(*table.values(), strict=True)]
    rows = [(name, *(f"{share:.1%}" for share in shares)) for name, shares in table.items()]
    print_table(("Mailbox", *COLUMNS), rows, "<" + ">" * len(COLUMNS))


if __name__ == "__main__":
    main()
