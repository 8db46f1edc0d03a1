"""The peers, each in a private directory and on loopback. Each function starts one."""

import resource
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks.delivery import load
from benchmarks.delivery.stack import MailServer, Stack, in_threads
from kitcat_mail.rules import Classifier, Kind
from support.dovecot import Dovecot
from support.servers import Server, program

BodyRules = Sequence[tuple[str, str]]  # a word, and the folder for mail that contains it


def body_rules(rules: Path, count: int) -> BodyRules:
    """The words that weigh most in our own rules."""
    weights = [
        (rule.value, word, rule.category.replace(".", "-"))
        for file in Classifier.load(rules).files
        for rule in file.rules
        if rule.kind is Kind.WEIGHT and len(rule.tests) == 1
        if (word := rule.tests[0].term.rstrip("~")).isascii() and word.isalpha() and len(word) > 4
    ]
    return [(word, folder) for _, word, folder in sorted(weights, reverse=True)[:count]]


def sieve(cleanup: ExitStack, rules: BodyRules) -> MailServer:
    dovecot = Dovecot()
    script = dovecot.root / "rules.sieve"
    tests = (f'if body :text :contains "{w}" {{ fileinto "{to}"; stop; }}\n' for w, to in rules)
    script.write_text('require ["body", "fileinto"];\n' + "".join(tests))
    with dovecot.config.open("a") as config:
        config.write(
            "mail_fsync = optimized\n"  # Dovecot's default, which the tests turn off
            "lda_mailbox_autocreate = yes\n"
            "protocol lmtp {\n  mail_plugins = sieve\n}\n"
            f"plugin {{\n  sieve_before = {script}\n}}\n"
        )
    subprocess.run([program("sievec", "dovecot-sieve"), "-c", dovecot.config, script], check=True)
    run_quietly(cleanup, dovecot)
    return MailServer(
        f"Dovecot LMTP + Sieve, {len(rules):,} rules",
        dovecot.process.pid,
        dovecot.lmtp_port,
        lmtp=True,
        maildir=dovecot.maildir(load.RECIPIENT),
        unchanged=False,
    )


class Procmail(Stack):
    """A process for each message, as a mail server would start it, but with no server's cost."""

    def __init__(self, directory: Path, rules: BodyRules) -> None:
        self.name = f"procmail, {len(rules):,} rules"
        self._maildir = directory / f"procmail-{len(rules)}"
        for folder in {"inbox", *(folder for _, folder in rules)}:
            for part in ("cur", "new", "tmp"):
                (self._maildir / folder / part).mkdir(parents=True)
        recipes = "".join(f":0 B\n* {word}\n{folder}/\n" for word, folder in rules)
        script = self._maildir / "procmailrc"
        script.write_text(f"MAILDIR={self._maildir}\n{recipes}:0\ninbox/\n")
        self._command = [program("procmail", "procmail"), "-m", script]

    def prepare(self, messages: list[bytes]) -> list[bytes]:
        return [raw.replace(b"\r\n", b"\n") for raw in messages]

    def send(self, prepared: list[bytes], clients: int) -> list[float]:
        return in_threads(self._deliver, prepared, clients)

    def _deliver(self, raw: bytes) -> None:
        subprocess.run(self._command, input=raw, check=True)

    def verify(self, messages: list[bytes]) -> None:
        load.take_delivered(self._maildir, messages, unchanged=False)

    def cpu_seconds(self) -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Aiosmtpd(Server):
    def __init__(self, *handler: str | Path) -> None:
        super().__init__()
        self._handler = handler

    def command(self) -> list[str | Path]:
        place = f"127.0.0.1:{self.port}"
        return [sys.executable, "-m", "aiosmtpd", "-n", "-l", place, "-c", *self._handler]


def aiosmtpd_alone(cleanup: ExitStack) -> Stack:
    server = run_quietly(cleanup, Aiosmtpd("aiosmtpd.handlers.Sink"))
    name, pid = "aiosmtpd, discarding the mail", server.process.pid
    return MailServer(name, pid, server.port, lmtp=False, maildir=None, unchanged=False)


def aiosmtpd_with_scikit_learn(cleanup: ExitStack, directory: Path, training: Path) -> Stack:
    maildir = directory / "scikit-learn"
    handler = "benchmarks.delivery.svm_handler.SvmHandler"
    server = run_quietly(cleanup, Aiosmtpd(handler, training, maildir))
    name, pid = "aiosmtpd + scikit-learn", server.process.pid
    return MailServer(name, pid, server.port, lmtp=False, maildir=maildir, unchanged=False)


def run_quietly(cleanup: ExitStack, server: Server) -> Server:
    """As `with server` does, but without printing its log."""
    cleanup.callback(shutil.rmtree, server.root, ignore_errors=True)
    server.start()
    cleanup.callback(server.stop)
    return server
