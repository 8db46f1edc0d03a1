"""The daemon beside its peers: `python -m benchmarks.delivery CORPORA_DIR [PART...]`.

All take the real messages of raw-mail from the same clients, in turns, and every message must then
be found once. We sort by the full default rules learned from 20news. CPU is user and system time of
the server's processes, and memory is their proportional set size.

The peers need root and the Debian packages dovecot-lmtpd, dovecot-imapd, dovecot-sieve, procmail,
rspamd and redis-server.
"""

import argparse
import os
import random
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle, takewhile
from pathlib import Path
from typing import NamedTuple

from benchmarks.delivery import load, ours, peers
from benchmarks.delivery.rspamd import Rspamd
from benchmarks.delivery.stack import Result, measure, memory, race
from kitcat_mail.cli.common import positive, print_table
from kitcat_mail.message import analyze, parse
from kitcat_mail.parallel import cores
from support.cli import COMMAND
from support.daemon import Daemon
from support.servers import wait_until

MANY_RULES, RULE_FILES = 100_000, 20
MANY_MESSAGES = 100_000


class Run(NamedTuple):
    corpora: Path
    scratch: Path
    rules: Path
    mail: list[bytes]
    messages: int
    clients: int
    rounds: int


def against_peers(run: Run, cleanup: ExitStack) -> None:
    daemon = ours.start(cleanup, run.scratch, run.rules)
    few, many = (peers.body_rules(run.rules, count) for count in (100, 1000))
    stacks = [
        ours.listener(daemon, lmtp=True),
        ours.listener(daemon, lmtp=False),
        peers.sieve(cleanup, few),
        peers.sieve(cleanup, many),
        peers.Procmail(run.scratch, few),
        peers.Procmail(run.scratch, many),
        Rspamd(cleanup, run.corpora / "raw-mail"),
        peers.aiosmtpd_with_scikit_learn(cleanup, run.scratch, run.corpora / "20news/train"),
    ]
    results = race(stacks, run.mail, run.messages, run.clients, run.rounds)
    _print(f"{run.messages:,} real messages", results)


def connections(run: Run, cleanup: ExitStack) -> None:
    stacks = [
        ours.listener(ours.start(cleanup, run.scratch, run.rules), lmtp=True),
        peers.sieve(cleanup, peers.body_rules(run.rules, 100)),
    ]
    for stack in stacks:
        stack.reconnect = True
    results = race(stacks, run.mail, run.messages, run.clients, run.rounds)
    _print("A connection for each message", results)


def attachments(run: Run, cleanup: ExitStack) -> None:
    daemon = ours.start(cleanup, run.scratch, run.rules)
    stacks = [ours.listener(daemon, lmtp=False), peers.aiosmtpd_alone(cleanup)]
    # aiosmtpd refuses a line of over 1,000 bytes.
    mail = [raw for raw in run.mail if max(map(len, raw.splitlines())) < 990][:40]
    for label, size, total in (("100 KB", 100_000, 1000), ("5 MB", 5_000_000, 40)):
        messages = [load.with_attachment(raw, size) for raw in mail]
        results = race(stacks, messages, total, run.clients, run.rounds)
        _print(f"{total:,} messages with a {label} attachment", results)


def other_paths(run: Run, cleanup: ExitStack) -> None:
    stacks = [
        ours.listener(ours.start(cleanup, run.scratch, run.rules), lmtp=True),
        ours.listener(ours.start(cleanup, run.scratch, None), lmtp=True, name="LMTP, no rules"),
        ours.handler(cleanup, run.scratch, run.rules),
        ours.WatchedMaildir(cleanup, run.scratch, run.rules),
        ours.Forwarding(cleanup, run.scratch, run.rules),
    ]
    _print("Our other paths", race(stacks, run.mail, run.messages, run.clients, run.rounds))


def reloading(run: Run, cleanup: ExitStack) -> None:
    daemon = ours.start(cleanup, run.scratch, None)
    words = sorted({word for raw in run.mail for word in analyze(parse(raw)).body.split()})
    words = [word for word in words if word.isascii() and word.isalpha() and len(word) < 20]
    rows = []
    for seed, files in enumerate((RULE_FILES, 1)):
        staged = list(_stage_rules(run.scratch, words, files, seed))
        elapsed, seconds = _reload_under_load(run, daemon, staged)
        rate, slowest = len(seconds) / elapsed, 1000 * max(seconds)
        rows.append((files, f"{elapsed:.2f}", f"{rate:,.0f}", f"{slowest:.0f}"))
    print(f"\nA reload of {MANY_RULES:,} rules in {RULE_FILES} files, under full load")
    print_table(("files changed", "seconds", "messages/s meanwhile", "slowest ms"), rows, ">>>>")


def memory_over_time(run: Run, cleanup: ExitStack) -> None:
    daemon = ours.start(cleanup, run.scratch, run.rules)
    stack, step, rows = ours.listener(daemon, lmtp=True), MANY_MESSAGES // 10, []
    for sent in range(0, MANY_MESSAGES + 1, step):
        rate = f"{measure(stack, run.mail, step, run.clients).rate:,.0f}" if sent else ""
        worker = max(memory(pid, "Rss") for pid in daemon.workers)
        rows.append(
            (f"{sent:,}", rate, f"{worker:.1f}", f"{memory(daemon.process.pid, 'Rss'):.1f}")
        )
    print("\nResident memory")
    print_table(("messages", "messages/s", "largest worker MB", "main process MB"), rows, ">>>>")


PARTS = {
    "peers": against_peers,
    "connections": connections,
    "attachments": attachments,
    "paths": other_paths,
    "reload": reloading,
    "memory": memory_over_time,
}


def _reload_under_load(run: Run, daemon: Daemon, staged: list[Path]) -> tuple[float, list[float]]:
    """The seconds until the new rules were in force, and those of each message meanwhile."""
    sent: list[bytes] = []
    reloaded = threading.Event()

    def flow() -> Iterator[bytes]:
        for raw in takewhile(lambda _: not reloaded.is_set(), cycle(run.mail)):
            sent.extend(load.numbered([raw], 1))
            yield load.as_data(sent[-1])

    with ThreadPoolExecutor(1) as pool, daemon.log_path.open() as log:
        log.seek(0, os.SEEK_END)
        sending = pool.submit(load.send_mail, daemon.lmtp_port, flow(), run.clients, lmtp=True)
        start = time.perf_counter()
        try:
            for path in staged:
                path.rename(daemon.rules / path.name)
            wait_until(lambda: f"reloaded {MANY_RULES} " in log.read(), "the reload", timeout=120)
        finally:
            reloaded.set()
        elapsed = time.perf_counter() - start
    load.take_delivered(daemon.maildir, sent, unchanged=True)
    return elapsed, sending.result()


def _stage_rules(scratch: Path, words: list[str], files: int, seed: int) -> Iterator[Path]:
    """Weights on words of the mail itself, one rule in ten on a pair of them."""
    chance = random.Random(seed)
    for number in range(files):
        terms = chance.sample(words, MANY_RULES // RULE_FILES)
        terms[::10] = [f"{term} & {chance.choice(words)}" for term in terms[::10]]
        lines = (f"{term} -> c{number} {chance.uniform(-1, 1):+.2f}\n" for term in terms)
        (path := scratch / f"c{number}.rules").write_text("".join(lines))
        yield path


def _print(title: str, results: dict[str, Result]) -> None:
    """The last column is the first row's rate over each row's."""
    first = next(iter(results.values())).rate
    rows = [
        (
            name,
            f"{rate:,.0f}",
            f"{cpu_ms:.2f}",
            f"{p99_ms:.1f}" if p99_ms else "",
            f"{megabytes:.0f}" if megabytes else "",
            f"{first / rate:.1f}×",
        )
        for name, (rate, cpu_ms, p99_ms, megabytes) in results.items()
    ]
    print(f"\n{title}")
    print_table(("", "messages/s", "CPU ms", "p99 ms", "MB", "first row is"), rows, "<>>>>>")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: all"
    )
    parser.add_argument("--rules", type=Path, help="rules already learned from 20news")
    parser.add_argument("--messages", type=positive, help="a round (default: all of raw-mail)")
    parser.add_argument("--clients", type=positive, default=4)
    parser.add_argument("--rounds", type=positive, default=3)
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(prefix="kitcat-benchmark-") as scratch:
        rules = (args.rules or Path(scratch, "rules")).absolute()
        if not args.rules:
            training = ["train", args.corpora / "20news/train", "--rules", rules, "--no-cache"]
            subprocess.run([*COMMAND, *training], check=True, stdout=subprocess.DEVNULL)
        mail = load.real_mail(args.corpora)
        total = args.messages or len(mail)
        run = Run(args.corpora, Path(scratch), rules, mail, total, args.clients, args.rounds)
        print(f"{args.clients} clients, {cores()} cores, median of {args.rounds} rounds")
        for part in args.parts or PARTS:
            with ExitStack() as cleanup:
                PARTS[part](run, cleanup)


if __name__ == "__main__":
    main()
