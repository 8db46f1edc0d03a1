"""A worker process: talks to the clients that the main process hands it, and sorts their mail.

It has three lines to the main process. Orders come on the first and clients' sockets on the second,
and it writes a byte to the third for each client that leaves. When the main process is gone it ends
at once, which is as safe as any crash: nothing has been acknowledged that is not on disk.
"""

import asyncio
import logging
import os
import signal
import socket
import ssl
import sys
import threading
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection as Line
from pathlib import Path

from kitcat_mail.config import Config
from kitcat_mail.config.server import Tls
from kitcat_mail.daemon import orders
from kitcat_mail.daemon.connection import Connection, Threads
from kitcat_mail.daemon.logs import log_to_stderr
from kitcat_mail.daemon.pipeline import Pipeline
from kitcat_mail.daemon.reception import accepts, receive
from kitcat_mail.daemon.session import Policy, Session
from kitcat_mail.daemon.sources import Sources
from kitcat_mail.daemon.spool import Spool
from kitcat_mail.errors import KitcatError
from kitcat_mail.rules import Classifier

log = logging.getLogger("kitcat_mail.worker")

GRACE_SECONDS = 20  # for a client to finish sending, once we are asked to stop


class Worker:
    def __init__(self, start: orders.Start, door: socket.socket, departures: int) -> None:
        config = start.update.config
        assert config
        log_to_stderr(config.log)
        self._door, self._departures = door, departures
        self._tls = _tls_context(config.tls)
        self._classifiers: dict[Path, Classifier] = orders.unpack(start.update.rules, {})
        self._pipeline = Pipeline(config, self._classifiers)
        self._sources = Sources(self._pipeline, enabled=start.runs_sources)
        self._threads = Threads()
        self._connections: dict[asyncio.Task[None], Connection] = {}
        self._loop = asyncio.get_running_loop()
        self._stopping = asyncio.Event()
        self._loop.add_signal_handler(signal.SIGTERM, self._stopping.set)
        self._sources.update(check=start.checks_sources)

    def obey(self, update: orders.Update | None) -> orders.Report:
        """Runs on a thread, so that mail flows while new rules are built."""
        if update:
            classifiers = orders.unpack(update.rules, self._classifiers)
            if update.config:
                tls = _tls_context(update.config.tls)
                self._pipeline.configure(update.config, classifiers)
                self._tls = tls
                self._sources.update(check=False)
            else:
                self._pipeline.change_rules(classifiers)
            self._classifiers = classifiers
        # An answer vouches for the event loop too.
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self._loop).result()
        rules = {
            directory: orders.RulesInForce(each.fingerprint, each.rule_count, len(each.categories))
            for directory, each in self._classifiers.items()
        }
        problems = filter(None, [self._pipeline.recorder.problem, *self._sources.problems])
        return orders.Report(rules, self._pipeline.tally.read(), list(problems))

    async def serve(self) -> None:
        self._door.setblocking(False)
        self._loop.add_reader(self._door, self._let_in)
        await self._stopping.wait()
        self._loop.remove_reader(self._door)
        sources = self._loop.run_in_executor(None, self._sources.close)
        for patience in (GRACE_SECONDS, None):
            for connection in self._connections.values():
                connection.stop(patiently=patience is not None)
            if self._connections:
                await asyncio.wait(self._connections, timeout=patience)
        await sources
        self._pipeline.close()

    def _let_in(self) -> None:
        try:
            kind, descriptors, _, _ = socket.recv_fds(self._door, 1, 1)
        except BlockingIOError:
            return
        if not kind:
            os._exit(1)
        if not descriptors:  # we have too many files open
            self._report_departure()
            return
        os.set_inheritable(descriptors[0], False)
        client, config = socket.socket(fileno=descriptors[0]), self._pipeline.config
        lmtp, local = kind == orders.LMTP_CLIENT, client.family == socket.AF_UNIX
        address, tls = "", None if local else self._tls
        with suppress(OSError):  # it may have left already
            address = "" if local else client.getpeername()[0]
        connection = Connection(
            client,
            Session(self._policy(config, lmtp, offers_tls=tls is not None), address),
            Spool(config.state),
            partial(receive, self._pipeline, lmtp=lmtp),
            self._threads,
            tls,
        )
        task = self._loop.create_task(connection.serve(config.limits.idle_seconds))
        self._connections[task] = connection
        task.add_done_callback(self._connections.pop)
        task.add_done_callback(lambda _: self._report_departure())

    def _policy(self, config: Config, lmtp: bool, offers_tls: bool) -> Policy:
        return Policy(
            hostname=config.hostname or socket.gethostname(),
            lmtp=lmtp,
            max_size=config.limits.message_size,
            max_recipients=config.limits.recipients,
            accepts=partial(accepts, self._pipeline),
            offers_tls=offers_tls,
            requires_tls=bool(offers_tls and config.tls and config.tls.required),
        )

    def _report_departure(self) -> None:
        with suppress(OSError):
            os.write(self._departures, b".")


def _tls_context(settings: Tls | None) -> ssl.SSLContext | None:
    if settings is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.certificate, settings.key, password="")
    except OSError as error:
        files = " and ".join(map(str, filter(None, [settings.certificate, settings.key])))
        is_content = isinstance(error, ssl.SSLError)
        reason = "not a PEM certificate with its unencrypted key" if is_content else error.strerror
        raise KitcatError(f"cannot use {files} for TLS: {reason}") from None
    return context


def _take_orders(line: Line, worker: Worker) -> None:
    order = None
    try:
        while True:
            try:
                line.send(worker.obey(order))
            except KitcatError as error:
                line.send(error)
            order = line.recv()
    except (EOFError, OSError):
        pass
    except Exception:
        log.exception("a worker failed")
    os._exit(1)


async def _main(line: Line, door: socket.socket, departures: int) -> None:
    try:
        worker = Worker(line.recv(), door, departures)
    except KitcatError as error:
        line.send(error)
    else:
        threading.Thread(target=_take_orders, args=(line, worker), daemon=True).start()
        await worker.serve()
    finally:
        # A closing loop shuts its wake-up socket first, and a signal then would print a traceback.
        asyncio.get_running_loop().remove_signal_handler(signal.SIGTERM)


if __name__ == "__main__":
    # A terminal sends these to the whole process group, and the main process acts on them.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    line, door, departures = map(int, sys.argv[1:])
    for descriptor in (line, door, departures):
        os.set_inheritable(descriptor, False)
    with suppress(EOFError, BrokenPipeError):
        asyncio.run(_main(Line(line), socket.socket(fileno=door), departures))
