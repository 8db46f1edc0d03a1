"""kitcat-mail as it is shipped: both fsyncs, the log and the journal, and a worker a core."""

import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.delivery import load
from benchmarks.delivery.peers import Aiosmtpd, run_quietly
from benchmarks.delivery.stack import MailServer, Stack
from support.daemon import Daemon
from support.servers import wait_until


def start(cleanup: ExitStack, scratch: Path, rules: Path | None, **settings: object) -> Daemon:
    defaults = {"workers": None, "rules": rules and str(rules)}
    daemon = Daemon(tempfile.mkdtemp(dir=scratch), defaults | settings)
    daemon.start()
    cleanup.callback(daemon.stop)
    return daemon


def listener(daemon: Daemon, lmtp: bool, name: str = "") -> MailServer:
    return MailServer(
        name or f"kitcat-mail, {'LMTP' if lmtp else 'SMTP'}",
        daemon.process.pid,
        daemon.lmtp_port if lmtp else daemon.smtp_port,
        lmtp=lmtp,
        maildir=daemon.maildir,
        unchanged=True,
    )


def handler(cleanup: ExitStack, scratch: Path, rules: Path) -> Stack:
    site = Daemon(tempfile.mkdtemp(dir=scratch), {"rules": str(rules)})  # only for its files
    server = run_quietly(cleanup, Aiosmtpd("kitcat_mail.Handler", site.config))
    name, pid = "kitcat_mail.Handler in aiosmtpd", server.process.pid
    return MailServer(name, pid, server.port, lmtp=False, maildir=site.maildir, unchanged=True)


class WatchedMaildir(Stack):
    """A backlog that is moved into new/ all at once, and timed until none of it is left."""

    name = "kitcat-mail, maildir listener"

    def __init__(self, cleanup: ExitStack, scratch: Path, rules: Path) -> None:
        self._daemon = start(cleanup, scratch, rules, listen=["maildir:Incoming"])
        self._source, self.pids = self._daemon.directory / "Incoming", [self._daemon.process.pid]

    def prepare(self, messages: list[bytes]) -> list[bytes]:
        for number, raw in enumerate(messages):
            (self._source / f"tmp/{number}").write_bytes(raw)
        time.sleep(0.1)
        return messages

    def send(self, prepared: list[bytes], clients: int) -> list[float]:
        for number in range(len(prepared)):
            (self._source / f"tmp/{number}").rename(self._source / f"new/{number}")
        wait_until(self._is_empty, "the maildir to be emptied", timeout=600)
        return []

    def _is_empty(self) -> bool:
        with os.scandir(self._source / "new") as entries:
            return next(entries, None) is None

    def verify(self, messages: list[bytes]) -> None:
        load.take_delivered(self._daemon.maildir, messages, unchanged=True)


class Forwarding(MailServer):
    """Each message is classified, forwarded and kept. A second daemon is the relay."""

    def __init__(self, cleanup: ExitStack, scratch: Path, rules: Path) -> None:
        self._relay = start(cleanup, scratch, None)
        all_forwarded = Path(tempfile.mkdtemp(dir=scratch))
        (all_forwarded / "learned").symlink_to(rules.absolute() / "learned")
        (all_forwarded / "all.rules").write_text("* -> all\n")
        routes = {"all": {"forward": ["team@example.org"]}}
        daemon = start(cleanup, scratch, all_forwarded, relay=self._relay.listen[0], routes=routes)
        name, pid = "kitcat-mail, LMTP and a forward", daemon.process.pid
        super().__init__(
            name, pid, daemon.lmtp_port, lmtp=True, maildir=daemon.maildir, unchanged=True
        )

    def prepare(self, messages: list[bytes]) -> list[bytes]:
        # A message that it has forwarded before would rightly not be forwarded again.
        messages[:] = [raw + raw.partition(b"\n")[0] + b"\n" for raw in messages]
        return super().prepare(messages)

    def verify(self, messages: list[bytes]) -> None:
        super().verify(messages)
        load.take_delivered(self._relay.maildir, messages, unchanged=False)
