"""A worker process: talks to the clients that the main process hands it, and sorts their mail.

It has three lines to the main process. Orders come on the first and clients' sockets on the second,
and it writes a byte to the third for each client that leaves.
"""

import logging
import os
import signal
import socket
import ssl
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection as Line
from pathlib import Path

from msgspec.structs import replace

from kitcat_mail.config import Config, Mailbox
from kitcat_mail.config.server import Tls
from kitcat_mail.daemon import orders
from kitcat_mail.daemon.connection import Connection, Shared
from kitcat_mail.daemon.door import Door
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
        self._door, self._shared = Door(door, departures, self._serve_client), Shared()
        self._tls = _tls_context(config.tls)
        self._classifiers: dict[Path, Classifier] = orders.unpack(start.update.rules, {})
        try:
            self._pipeline = Pipeline(config, self._classifiers)
        except KitcatError as error:
            if start.first_time:
                raise
            self._pipeline = Pipeline(_without_replies(config), self._classifiers)
            log.error("%s; this worker sends no replies until that is mended", error)
        self._sources = Sources(self._pipeline, enabled=start.runs_sources)
        self._checks_sources = start.first_time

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
        rules = {
            directory: orders.RulesInForce(each.fingerprint, each.rule_count, len(each.categories))
            for directory, each in self._classifiers.items()
        }
        problems = filter(None, [*self._pipeline.problems, *self._sources.problems])
        return orders.Report(rules, self._pipeline.tally.read(), list(problems))

    def open(self) -> None:
        self._sources.update(check=self._checks_sources)
        self._door.open()

    def close(self) -> None:
        """Return when the mail that is under way has been delivered."""
        self._door.shut()
        self._shared.stopping.ring()
        deadline = time.monotonic() + GRACE_SECONDS
        self._sources.close()
        self._door.wait(deadline - time.monotonic())
        self._shared.out_of_time.ring()
        self._door.wait(None)
        self._pipeline.close()

    def _serve_client(self, client: socket.socket, lmtp: bool) -> None:
        config, local = self._pipeline.config, client.family == socket.AF_UNIX
        address, tls = "", None if local else self._tls
        with suppress(OSError):  # it may have left already
            address = "" if local else client.getpeername()[0]
        Connection(
            client,
            Session(self._policy(config, lmtp, offers_tls=tls is not None), address),
            Spool(config.state),
            partial(receive, self._pipeline, lmtp=lmtp),
            self._shared,
            config.limits.idle_seconds,
        ).serve(tls)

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


def _without_replies(config: Config) -> Config:
    def silent(mailbox: Mailbox) -> Mailbox:
        routes = {name: replace(route, reply=None) for name, route in mailbox.routes.items()}
        return replace(mailbox, routes=routes)

    return replace(config, mailboxes={name: silent(m) for name, m in config.mailboxes.items()})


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


def _catch_sigterm() -> int:
    """A descriptor to wait on. A lock would not do, since any thread may be given the signal."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)
    signal.signal(signal.SIGTERM, lambda *_: None)
    return reading


def _main(line: Line, door: socket.socket, departures: int) -> None:
    try:
        worker = Worker(line.recv(), door, departures)
        terminated = _catch_sigterm()
        worker.open()
    except KitcatError as error:
        line.send(error)
        return
    threading.Thread(target=_take_orders, args=(line, worker), daemon=True).start()
    os.read(terminated, 1)
    worker.close()


if __name__ == "__main__":
    # A terminal sends these to the whole process group, and the main process acts on them.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    line, door, departures = map(int, sys.argv[1:])
    for descriptor in (line, door, departures):
        os.set_inheritable(descriptor, False)
    with suppress(EOFError, BrokenPipeError):
        _main(Line(line), socket.socket(fileno=door), departures)
