"""A retrain against the first training: `python -m benchmarks.retraining CORPORA_DIR`.

The mailbox is a maildir of 20,000 messages: all of 20news, filled up from enron-lokay-m. Each
retrain follows 100 more. All are whole runs of `kitcat-mail train --config`, start-up included.
"""

import argparse
import random
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.training import Run, run
from kitcat_mail.cli.common import print_table
from kitcat_mail.store.maildir import Maildir
from kitcat_mail.store.sources import read_messages

SIZE, NEW, RETRAINS = 20_000, 100, 3


def sorted_mail(corpora: Path) -> list[tuple[str, bytes]]:
    """Each message with its folder, in a seeded random order."""
    paths = [
        path
        for name in ("20news", "enron-lokay-m")
        for path in sorted(corpora.glob(f"{name}/*/*.mbox"))
    ]
    mail = [(path.stem, raw) for path in paths for raw in read_messages(path)]
    needed = SIZE + NEW * RETRAINS
    if len(mail) < needed:
        sys.exit(f"{corpora} must hold 20news and enron-lokay-m")
    return random.Random(0).sample(mail[:needed], needed)


def file_all(root: Path, mail: Iterable[tuple[int, tuple[str, bytes]]]) -> None:
    maildir, directories = Maildir(root), {}
    for number, (folder, raw) in mail:
        if folder not in directories:
            directories[folder] = maildir.create(folder)
        (directories[folder] / "cur" / f"{number}.benchmark:2,S").write_bytes(raw)


def train(config: Path) -> Run:
    return run("kitcat_mail", "train", "--config", config)


def verdict(done: Run) -> str:
    return done.output[done.output.rindex("Learned ") :].partition(". ")[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    mail = list(enumerate(sorted_mail(parser.parse_args().corpora)))
    with TemporaryDirectory() as directory:
        root, config = Path(directory, "Maildir"), Path(directory, "config.yaml")
        config.write_text("train: Maildir\n")
        file_all(root, mail[:SIZE])
        runs = [train(config)]
        for start in range(SIZE, len(mail), NEW):
            file_all(root, mail[start : start + NEW])
            runs.append(train(config))
    first = runs[0]
    rows = [
        (
            f"retrain {number}" if number else "first training",
            f"{done.seconds:.1f}",
            f"{done.seconds / first.seconds:.2f}",
            f"{done.cpu_seconds:.1f}",
            f"{done.cpu_seconds / first.cpu_seconds:.2f}",
            verdict(done),
        )
        for number, done in enumerate(runs)
    ]
    print_table(("Run", "Seconds", "Share", "CPU seconds", "Share", "Result"), rows, "<>>>>")


if __name__ == "__main__":
    main()
