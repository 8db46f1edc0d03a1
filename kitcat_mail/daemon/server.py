"""The main process of `serve`: holds the ports, reloads the files and minds the workers.

It never touches a message, so no message can bring it down.
"""

import logging
import os
import queue
import resource
import signal
import socket
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from kitcat_mail import __version__
from kitcat_mail.config import Config
from kitcat_mail.daemon.envelope import BUSY, NOT_ALLOWED
from kitcat_mail.daemon.logs import log_to_stderr
from kitcat_mail.daemon.pool import Pool
from kitcat_mail.daemon.ports import Ports, is_allowed
from kitcat_mail.daemon.reloading import Reloader, Rules
from kitcat_mail.daemon.status import MailboxStatus, Status, StatusFile
from kitcat_mail.errors import KitcatError
from kitcat_mail.parallel import cores
from kitcat_mail.store.journal import Journal, JournalError

log = logging.getLogger(__name__)

MOST_DEFAULT_WORKERS = 8
HEARTBEAT_SECONDS = 1.0


def serve(path: Path) -> None:
    """Run until SIGTERM or SIGINT. Raises KitcatError if the daemon cannot start."""
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()  # the one queue that a handler may use
    signal.signal(signal.SIGHUP, lambda number, _: signals.put(number))
    with ExitStack() as cleanup:
        server = Server(path, cleanup)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: signals.put(number))
        server.open()
        while True:
            try:
                if signals.get(timeout=HEARTBEAT_SECONDS) != signal.SIGHUP:
                    break
                server.reloader.reload()
            except queue.Empty:
                server.heartbeat()
        log.info("stopping")
        _tell_systemd("STOPPING=1")
    log.info("stopped")


class Server:
    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self.reloader = Reloader(path)
        config = self.reloader.config
        if not config.listen and not any(each.listen for each in config.mailboxes.values()):
            hint = "add a line such as listen: [smtp://127.0.0.1:8025]"
            raise KitcatError(f"{path} has nothing to listen on ({hint})")
        log_to_stderr(config.log)
        _allow_many_files()
        self._status_file = cleanup.enter_context(closing(StatusFile(config)))
        self._ports = cleanup.enter_context(closing(Ports(config.listen)))
        self._prepare_journal(config)
        workers = config.workers or min(cores(), MOST_DEFAULT_WORKERS)
        self._pool = Pool(workers if config.listen else 1)
        cleanup.callback(self._pool.stop)
        if config.metrics:
            from kitcat_mail.daemon.metrics import Monitor  # slow to import

            self._monitor = Monitor(config.metrics, self._status, self._pool)
            cleanup.callback(self._monitor.close)
        self._pool.start(config, self.reloader.rules)
        self._started = self._loaded = time.time()

    def open(self) -> None:
        status = self._status()
        self._status_file.write(status)
        self.reloader.start(self._apply)
        self._cleanup.callback(self.reloader.stop)
        if self.reloader.config.metrics:
            self._monitor.open()
        self._ports.open(self._admit)
        self._cleanup.callback(self._ports.close)  # first of all, so that no client comes too late
        for name, mailbox in status.mailboxes.items():
            mode = ", in shadow mode" if mailbox.shadow else ""
            rules = f"{mailbox.rules} rule{'s' * (mailbox.rules != 1)}"
            log.info("mailbox %s: %s (%s)%s", name, rules, mailbox.fingerprint, mode)
        log.info("kitcat-mail %s is ready, listening on %s", __version__, ", ".join(status.listen))
        _tell_systemd("READY=1")

    def heartbeat(self) -> None:
        try:
            self._pool.replace_dead()
        except OSError as error:
            log.error("cannot start a worker: %s", error)
        self._status_file.write(self._status())
        _tell_systemd("WATCHDOG=1")

    def _apply(self, config: Config | None, rules: Rules) -> None:
        self._pool.update(config, rules)
        self._loaded = time.time()

    def _admit(self, client: socket.socket, address: str, lmtp: bool) -> None:
        config = self.reloader.config
        if not is_allowed(address, config.allow):
            log.warning("turned %s away: it is not under 'allow'", address)
            client.send(NOT_ALLOWED.line)
        elif self._pool.clients() >= config.limits.connections:
            log.warning("turned a client away: %d are connected", config.limits.connections)
            client.send(BUSY.line)
        elif not self._pool.hand_over(client, lmtp):
            log.error("turned a client away: no worker is running")
            client.send(BUSY.line)

    def _status(self) -> Status:
        config, reports = self.reloader.config, self._pool.reports()
        counts = self._pool.counts()
        mailboxes = {}
        for name, mailbox in config.mailboxes.items():
            if reports and (rules := reports[0].rules.get(mailbox.rules)):
                messages = {k[2]: int(n) for k, n in counts.items() if k[:2] == ("messages", name)}
                mailboxes[name] = MailboxStatus(
                    str(mailbox.rules), *rules, mailbox.shadow, messages
                )
        sources = [endpoint for each in config.mailboxes.values() for endpoint in each.listen]
        problems = sorted({problem for report in reports for problem in report.problems})
        return Status(
            pid=os.getpid(),
            started=self._started,
            loaded=self._loaded,
            workers=len(reports),
            listen=[str(endpoint) for endpoint in (*self._ports.endpoints, *sources)],
            mailboxes=mailboxes,
            errors=[*self.reloader.errors, *problems],
            config=str(config.path),
        )

    @staticmethod
    def _prepare_journal(config: Config) -> None:
        try:
            with closing(Journal(config.state)) as journal:
                journal.check()
        except JournalError as error:
            log.warning("%s; mail is still delivered", error)


def _allow_many_files() -> None:
    """The usual 1,024 is less than `limits: connections` may need."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _tell_systemd(state: str) -> None:
    """See sd_notify(3)."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifier, suppress(OSError):
            notifier.setblocking(False)
            notifier.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
