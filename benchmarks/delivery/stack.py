"""What every contestant has in common, and how one round of it is measured (on Linux)."""

import os
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.delivery import load


class Result(NamedTuple):
    rate: float  # messages a second
    cpu_ms: float  # a message
    p99_ms: float
    megabytes: float


class Stack:
    """Something that takes mail, already running."""

    name: str
    pids: Sequence[int] = ()  # these and all their descendants are measured

    def prepare(self, messages: list[bytes]) -> list[bytes]:
        """Whatever the client can do before the clock starts."""
        return messages

    def send(self, prepared: list[bytes], clients: int) -> list[float]:
        """Returns the seconds that each message took."""
        raise NotImplementedError

    def verify(self, messages: list[bytes]) -> None:
        """Fail unless each message has arrived. A stack that keeps no mail can only answer."""

    def cpu_seconds(self) -> float:
        return sum(map(_cpu_seconds, family(self.pids)))

    def megabytes(self) -> float:
        return sum(memory(pid, "Pss") for pid in family(self.pids))


class MailServer(Stack):
    reconnect = False  # whether each message comes on a connection of its own

    def __init__(
        self, name: str, pid: int, port: int, *, lmtp: bool, maildir: Path | None, unchanged: bool
    ) -> None:
        self.name, self.pids, self._port, self._lmtp = name, [pid], port, lmtp
        self._maildir, self._unchanged = maildir, unchanged

    def prepare(self, messages: list[bytes]) -> list[bytes]:
        return list(map(load.as_data, messages))

    def send(self, prepared: list[bytes], clients: int) -> list[float]:
        return load.send_mail(self._port, prepared, clients, self._lmtp, self.reconnect)

    def verify(self, messages: list[bytes]) -> None:
        if self._maildir:
            load.take_delivered(self._maildir, messages, self._unchanged)


def measure(stack: Stack, mail: Sequence[bytes], total: int, clients: int) -> Result:
    messages = load.numbered(mail, total)
    prepared = stack.prepare(messages)
    os.sync()  # so that this round does not pay for the one before
    cpu, start = stack.cpu_seconds(), time.perf_counter()
    seconds = sorted(stack.send(prepared, clients))
    elapsed, cpu = time.perf_counter() - start, stack.cpu_seconds() - cpu
    megabytes = stack.megabytes()
    stack.verify(messages)
    p99 = seconds[int(0.99 * len(seconds))] if seconds else 0
    return Result(total / elapsed, 1000 * cpu / total, 1000 * p99, megabytes)


def race(
    stacks: Sequence[Stack], mail: Sequence[bytes], total: int, clients: int, rounds: int
) -> dict[str, Result]:
    """After a warm-up the stacks take turns, and each figure is the median of its rounds."""
    for stack in stacks:
        measure(stack, mail, max(total // 10, clients), clients)
    results = [[measure(stack, mail, total, clients) for stack in stacks] for _ in range(rounds)]
    return {
        stack.name: Result(*map(statistics.median, zip(*own, strict=True)))
        for stack, own in zip(stacks, zip(*results, strict=True), strict=True)
    }


def in_threads(work: Callable[[bytes], object], messages: list[bytes], clients: int) -> list[float]:
    def timed(raw: bytes) -> float:
        start = time.perf_counter()
        work(raw)
        return time.perf_counter() - start

    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(timed, messages))


def family(pids: Sequence[int]) -> list[int]:
    members = list(pids)
    for pid in members:
        with suppress(OSError):
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                members += map(int, children.read_text().split())
    return members


def memory(pid: int, kind: str) -> float:
    """Megabytes of "Rss", or of "Pss", which counts a shared page once among its sharers."""
    with suppress(OSError):
        if found := re.search(rf"{kind}: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text()):
            return int(found[1]) / 1024
    return 0.0


def _cpu_seconds(pid: int) -> float:
    """User and system time, with that of the children that it has outlived."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return 0.0
