"""How long learning takes: `python -m benchmarks.training CORPORA_DIR [PART...]`.

trees    growing the tree of each Reuters category, against scikit-learn on the same matrices
whole    `kitcat-mail train`, against a script that parses the same mail and fits an SVM once
scaling  `kitcat-mail train` on 20news, and on ten times as much mail made from it
folders  `kitcat-mail train` on as much mail again, dated and in ten times as many folders
"""

import argparse
import os
import random
import subprocess
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable
from email.utils import formatdate
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from benchmarks import accuracy, baselines
from kitcat_mail.cli.common import print_table
from kitcat_mail.learn import tree
from kitcat_mail.learn.dataset import build_dataset, distinct_rows
from kitcat_mail.learn.growing import grow_trees
from kitcat_mail.learn.options import Example
from kitcat_mail.learn.selection import local_dictionaries
from kitcat_mail.store.sources import read_messages

GROWTH = 10
NEW_WORDS = 0.02
SEPARATOR = b"From corpus Thu Jan  1 00:00:00 1970"


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s CPU, {self.megabytes:,.0f} MB)"

    def against(self, other: "Run") -> str:
        times = self.seconds / other.seconds, self.cpu_seconds / other.cpu_seconds
        return "{:.2f} ({:.2f} by CPU)".format(*times)


def run(*arguments: object) -> Run:
    """Time a Python module from start to exit."""
    start = time.perf_counter()
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(output)
    cpu = usage.ru_utime + usage.ru_stime
    return Run(time.perf_counter() - start, cpu, usage.ru_maxrss / 1024, output)


def train(source: Path) -> Run:
    unfiled = ["--unfiled", baselines.UNFILED] * (source / f"{baselines.UNFILED}.mbox").exists()
    with TemporaryDirectory() as rules:
        return run("kitcat_mail", "train", source, "--rules", rules, "--no-cache", *unfiled)


def best_of_three(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def trees(corpora: Path) -> None:
    examples = [Example(m.document, m.labels) for m in accuracy.read(corpora / "reuters/train")]
    data = build_dataset(distinct_rows(examples), frozenset())
    dictionaries = local_dictionaries(data, np.ones(len(data), bool), tree.DICTIONARY_SIZE)
    problems = list(tree.problems(data, repeat(np.ones(len(data))), dictionaries))
    ours = best_of_three(lambda: list(grow_trees(problems)))
    rows = [("kitcat-mail, smoothed and pruned", f"{ours:.2f}", "1.0")]
    for layout in "sparse", "dense":
        matrices = [problem.passes.astype(np.float32) for problem in problems]
        if layout == "dense":
            matrices = [matrix.toarray(order="F") for matrix in matrices]
        theirs = best_of_three(
            lambda matrices=matrices: [
                DecisionTreeClassifier(criterion="entropy").fit(matrix, problem.classes)
                for matrix, problem in zip(matrices, problems, strict=True)
            ]
        )
        rows.append((f"scikit-learn, {layout}", f"{theirs:.2f}", f"{theirs / ours:.1f}"))
    print_table((f"{len(problems)} trees", "CPU seconds", "Ratio"), rows, "<>>")


def whole(corpora: Path) -> None:
    rows = []
    for source in sorted(corpora.glob("*/train")):
        ours, script = train(source), run("benchmarks.baselines", source)
        rows.append((source.parent.name, ours, script, ours.against(script)))
    print_table(("Corpus", "kitcat-mail train", "SVM script", "Ratio"), rows, "<>>>")


def multiply(source: Path, target: Path, dated_parts: int = 0) -> int:
    """Write more mail like the source's, and return the number of messages.

    Each message is the first half of one and the second half of another from the same folder.
    Some words are respelt, since more real mail would bring a larger vocabulary. With
    `dated_parts`, each folder is split by subject into so many, and messages get random dates.
    """
    chance, total = random.Random(0), 0
    for path in sorted(source.glob("*.mbox")):
        mail = [raw.partition(b"\n\n") for raw in read_messages(path)]
        folders = defaultdict(list)
        for number, (head, _, body) in enumerate(mail * GROWTH):
            start, end = body.split(), chance.choice(mail)[2].split()
            words = start[: len(start) // 2] + end[len(end) // 2 :]
            for place in chance.sample(range(len(words)), int(NEW_WORDS * len(words))):
                words[place] += b"%c" % chance.randrange(ord("a"), ord("z"))
            head, name = head.replace(b"Message-ID: <", b"Message-ID: <%d." % number), path.stem
            if dated_parts:
                subject = head.partition(b"Subject: ")[2].partition(b"\n")[0]
                name += f"-{zlib.crc32(subject.removeprefix(b'Re: ')) % dated_parts}"
                head = b"Date: %b\n%b" % (formatdate(chance.uniform(1.5e9, 1.6e9)).encode(), head)
            folders[name].append(b"%b\n%b\n\n %b\n\n" % (SEPARATOR, head, b" ".join(words)))
        for name, messages in folders.items():
            (target / f"{name}.mbox").write_bytes(b"".join(messages))
        total += len(mail) * GROWTH
    return total


def scaling(corpora: Path) -> None:
    source = corpora / "20news/train"
    with TemporaryDirectory() as directory:
        total = multiply(source, Path(directory))
        small, large = train(source), train(Path(directory))
    rows = [(f"{total // GROWTH:,}", small, ""), (f"{total:,}", large, large.against(small))]
    print_table(("Messages", "kitcat-mail train", "Ratio"), rows, ">>>")


def many_folders(corpora: Path) -> None:
    with TemporaryDirectory() as directory:
        total = multiply(corpora / "20news/train", Path(directory), dated_parts=GROWTH)
        row = f"{total:,}", len(os.listdir(directory)), train(Path(directory))
    print_table(("Messages", "Folders", "kitcat-mail train"), [row], ">>>")


def main() -> None:
    # A child's peak memory starts from its parent's, so the part that loads mail here goes last.
    parts = {"whole": whole, "scaling": scaling, "folders": many_folders, "trees": trees}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpora", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART")
    args = parser.parse_args()
    if unknown := {*args.parts} - parts.keys():
        parser.error(f"there is no part called {min(unknown)}")
    for name, part in parts.items():
        if name in (args.parts or parts):
            part(args.corpora)
            print()


if __name__ == "__main__":
    main()
