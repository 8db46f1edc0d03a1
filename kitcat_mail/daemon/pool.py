"""The main process's hold on its workers: starts them, gives them orders and hands them clients.

Workers are new interpreters and not forks, because the main process has threads. They get their
rules from it and not from the files, so all agree on what the last good version is.
"""

import logging
import os
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from kitcat_mail.config import Config
from kitcat_mail.daemon import orders
from kitcat_mail.daemon.outcome import Counts
from kitcat_mail.daemon.reloading import Rules
from kitcat_mail.errors import KitcatError

log = logging.getLogger(__name__)

HUNG_SECONDS = 120
HAND_OVER_SECONDS = 10


def _worker_command() -> list[str]:
    # -P keeps the current directory out of the import path, unless that is where we came from.
    from_here = sys.path[0] == str(Path(__file__).parents[2])
    return [sys.executable, *([] if from_here else ["-P"]), "-m", "kitcat_mail.daemon.worker"]


def _keep_to_own_core(pid: int, number: int, workers: int) -> None:
    """Only one of a worker's threads runs at a time, and passing the turn between cores is dear.

    With fewer workers than cores, the kernel knows better which cores are free.
    """
    if sys.platform == "linux" and len(cores := sorted(os.sched_getaffinity(0))) == workers:
        with suppress(OSError):
            os.sched_setaffinity(pid, {cores[number]})


class _Worker:
    def __init__(self, number: int, workers: int) -> None:
        self._line, their_line = Pipe()
        self._door, their_door = socket.socketpair()
        self._door.settimeout(HAND_OVER_SECONDS)
        reading, their_departures = os.pipe()
        self._departures = open(reading, "rb", buffering=0)  # noqa: SIM115 (closed with us)
        os.set_blocking(reading, False)
        os.set_blocking(their_departures, False)
        descriptors = their_line.fileno(), their_door.fileno(), their_departures
        with their_line, their_door, open(their_departures, "wb"):
            self.process = subprocess.Popen(
                [*_worker_command(), *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                # glibc gives threads their own heaps, which is waste where they take turns.
                env={"MALLOC_ARENA_MAX": "1", **os.environ},
            )
        _keep_to_own_core(self.process.pid, number, workers)
        self.clients = 0
        self.report: orders.Report | None = None

    def send(self, order: orders.Order) -> None:
        with suppress(OSError):  # `answer` will notice
            self._line.send(order)

    def answer(self) -> KitcatError | None:
        """Wait for it. A worker that gives none is killed, and so replaced."""
        with suppress(EOFError, OSError):
            if self._line.poll(HUNG_SECONDS):
                answer = self._line.recv()
                if isinstance(answer, KitcatError):
                    return answer
                self.report = answer
                return None
        self.process.kill()
        self.process.wait()
        return None

    def count_clients(self) -> int:
        self.clients -= len(self._departures.read(1 << 16) or b"")
        return self.clients

    def hand_over(self, client: socket.socket, lmtp: bool) -> None:
        kind = orders.LMTP_CLIENT if lmtp else orders.SMTP_CLIENT
        socket.send_fds(self._door, [kind], [client.fileno()])
        self.clients += 1


class Pool:
    """The first worker also runs the maildir and IMAP listeners."""

    def __init__(self, size: int) -> None:
        self._workers = [_Worker(number, size) for number in range(size)]
        self._ordering = threading.Lock()
        self._counting = threading.Lock()
        self._past_counts: Counter[tuple[str, ...]] = Counter()
        self._turn = 0

    def start(self, config: Config, rules: Rules) -> None:
        """Return when every worker is ready, or raise KitcatError."""
        self._config, self._rules = config, orders.pack(rules, {})
        for number, worker in enumerate(self._workers):
            worker.send(self._start_order(number, first_time=True))
        for worker in self._workers:
            if error := worker.answer():
                raise error
            if worker.report is None:
                raise KitcatError("a worker process ended as it started")

    def update(self, config: Config | None, rules: Rules) -> None:
        packed = orders.pack(rules, self._rules)
        with self._ordering:
            if error := self._order_all(orders.Update(config, packed)):
                raise error
            self._config, self._rules = config or self._config, packed

    def reports(self) -> list[orders.Report]:
        """A fresh one from each worker that is alive."""
        with self._ordering:
            self._order_all(None)
            return [each.report for each in self._alive() if each.report]

    def counts(self) -> Counts:
        """Since the start, as of the last reports."""
        total = self._past_counts.copy()
        for worker in self._workers:
            total.update(worker.report.counts if worker.report else {})
        return dict(total)

    def clients(self) -> int:
        with self._counting:
            return sum(worker.count_clients() for worker in self._alive())

    def hand_over(self, client: socket.socket, lmtp: bool) -> bool:
        """Give a client to the worker that had the fewest when `clients` last counted them."""
        self._turn = (self._turn + 1) % len(self._workers)
        in_turn = self._workers[self._turn :] + self._workers[: self._turn]
        with self._counting:
            for worker in sorted(in_turn, key=lambda each: (each.report is None, each.clients)):
                with suppress(OSError):
                    worker.hand_over(client, lmtp)
                    return True
        return False

    def replace_dead(self) -> None:
        for number, dead in enumerate(self._workers):
            if (status := dead.process.poll()) is None:
                continue
            log.error("worker %d ended with status %d; starting another", dead.process.pid, status)
            with self._ordering:
                self._workers[number] = worker = _Worker(number, len(self._workers))
                self._past_counts.update(dead.report.counts if dead.report else {})
                worker.send(self._start_order(number, first_time=False))
                if error := worker.answer():
                    log.error("%s", error)

    def stop(self) -> None:
        """Return when the workers have finished the mail that is under way."""
        for worker in self._workers:
            worker.process.terminate()
        for worker in self._workers:
            worker.process.wait()

    def _alive(self) -> list[_Worker]:
        return [worker for worker in self._workers if worker.process.returncode is None]

    def _start_order(self, number: int, first_time: bool) -> orders.Start:
        return orders.Start(orders.Update(self._config, self._rules), number == 0, first_time)

    def _order_all(self, order: orders.Order) -> KitcatError | None:
        workers = self._alive()
        for worker in workers:
            worker.send(order)
        return next(filter(None, [worker.answer() for worker in workers]), None)
