"""`kitcat_mail.Handler` in aiosmtpd's own servers, and the traps that they hold."""

import smtplib
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.lmtp import LMTP
from aiosmtpd.smtp import SMTP, AuthResult

from kitcat_mail import Handler
from kitcat_mail.daemon import handler as handler_module
from support.daemon import transact
from support.mail import mail
from support.servers import is_listening, wait_until


class LmtpController(Controller):
    def factory(self):
        return LMTP(self.handler, **self.SMTP_kwargs)


@pytest.fixture
def embed(site):
    """Returns a site whose `connect` and `send` reach an aiosmtpd server."""
    with ExitStack() as cleanup:

        def start(lmtp=False, server=None, handling=Handler, **settings):
            made = site(**settings)
            handler = cleanup.enter_context(closing(handling(made.config)))
            kind, port = (LmtpController, made.lmtp_port) if lmtp else (Controller, made.smtp_port)
            controller = kind(handler, "127.0.0.1", port, server_hostname="mx", **(server or {}))
            controller.start()
            cleanup.callback(controller.stop)
            return made

        yield start


def codes(replies):
    return [code for code, _ in replies]


def test_from_the_command_line_with_live_reload(site):
    site = site()
    command = [sys.executable, "-m", "aiosmtpd", "-n", "-l", f"127.0.0.1:{site.smtp_port}"]
    command += ["-c", "kitcat_mail.Handler", "config.yaml"]
    with (
        site.log_path.open("ab") as log,
        subprocess.Popen(command, cwd=site.directory, stderr=log) as server,
    ):
        try:
            wait_until(lambda: is_listening(site.smtp_port), "aiosmtpd", timeout=120)
            (site.rules / "New.rules").write_text("freeze -> New\n")
            site.wait_for_log("reloaded")
            assert codes(site.send(mail(body="freeze"))) == [250]
        finally:
            server.terminate()
    assert list(site.mail()) == ["New"]
    (site.rules / "New.rules").write_text("freeze ->\n")
    failed = subprocess.run(command, cwd=site.directory, capture_output=True, text=True)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "New.rules:1:" in failed.stderr


def test_long_lines_dots_and_the_null_sender(embed):
    site = embed(accept=["*@example.org"])
    raw = mail(body=f"refund.\n{'x' * 5000}\n.\n..") + b"bare\n.\nline feeds.\r\n"
    with site.connect() as client:
        client.mail("")
        assert client.rcpt("a@example.com")[0] == 550
        client.rcpt("a@example.org"), client.docmd("DATA")
        client.send(raw.replace(b"\r\n.", b"\r\n..") + b".\r\nDATA\r\n")
        assert [client.getreply()[0] for _ in range(2)] == [250, 503]
    (stored,) = site.mail()["Billing"]
    assert stored.startswith(b"Return-Path: <>\r\n")
    assert stored.endswith(raw)


def test_lmtp_answers_each_recipient_whatever_happens(embed, monkeypatch):
    site, to = embed(lmtp=True, limits={"message_size": 2000}), ["a@example.org", "b@example.org"]
    with site.connect(lmtp=True) as client:
        assert client.has_extn("pipelining")
        assert codes(transact(client, mail(), to=to)) == [250, 250]
        assert codes(transact(client, mail(body="x" * 3000), to=to)) == [552, 552]
        monkeypatch.setattr(handler_module, "receive", None)
        assert codes(transact(client, mail(), to=to)) == [451, 451]
    assert len(site.mail()["INBOX"]) == 1


def test_the_idle_timer_does_not_cut_a_slow_delivery_short(embed, monkeypatch):
    site, real = embed(server={"timeout": 2}), handler_module.receive

    def receive_after_the_timeout(*arguments):
        with pytest.raises(smtplib.SMTPServerDisconnected):
            site.connect().getreply()  # a later client, which the timer does send away
        return real(*arguments)

    monkeypatch.setattr(handler_module, "receive", receive_after_the_timeout)
    assert codes(site.send(mail())) == [250]


def test_the_allow_list_holds(embed):
    assert codes(embed(allow=["192.0.2.0/24"]).send(mail())) == [554]


def test_a_reload_cannot_leave_the_mail_nowhere_to_go(embed, caplog):
    site = embed(listen=None)
    site.configure(deliver=None)
    wait_until(lambda: "the last good configuration stays" in caplog.text, "the refusal")
    assert codes(site.send(mail())) == [250]


def test_a_client_that_keeps_sending_is_not_idle(embed, monkeypatch):
    site, resets = embed(), []
    with site.connect() as client:
        client.mail(""), client.rcpt("a@example.org"), client.docmd("DATA")
        monkeypatch.setattr(SMTP, "_reset_timeout", lambda _: resets.append(True))
        client.send(b"Subject: Slow\r\n\r\nOne sentence.\r\n")
        wait_until(lambda: resets, "the idle timer to start again")
        assert client.docmd(".")[0] == 250


def test_the_size_limit_holds_under_a_servers_own_data_command(embed, monkeypatch):
    monkeypatch.setattr(LMTP, "smtp_DATA", lambda *both: SMTP.smtp_DATA(*both), raising=False)
    site, to = embed(lmtp=True, limits={"message_size": 2000}), ["a@example.org", "b@example.org"]
    assert codes(site.send(mail(body="line\n" * 1000), to=to, lmtp=True)) == [552, 552]


def test_a_subclass_gets_text_if_it_asks_and_the_bytes_are_delivered(embed):
    class Picky(Handler):
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            assert "refund" in envelope.content
            return await super().handle_DATA(server, session, envelope)

    site, raw = embed(handling=Picky, server={"decode_data": True}), mail("refund") + b"\xfc\r\n"
    assert codes(site.send(raw)) == [250]
    assert site.mail()["Billing"][0].endswith(raw)


@pytest.mark.parametrize("kind", ["tls_context", "ssl_context"])
def test_a_login_over_tls_is_allowed_from_anywhere_and_recorded(embed, kind):
    authority, theirs = trustme.CA(), ssl.create_default_context()
    ours = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(ours)
    authority.configure_trust(theirs)
    login = {"authenticator": lambda *_: AuthResult(success=True), "auth_require_tls": False}
    site = embed(server={kind: ours, **login}, allow=["192.0.2.0/24"])
    if kind == "tls_context":
        client = site.connect()
        client.starttls(context=theirs)
    else:
        client = smtplib.SMTP_SSL("127.0.0.1", site.smtp_port, "client", context=theirs)
    with client:
        client.login("user", "password")
        assert codes(transact(client, mail())) == [250]
    assert b" with ESMTPSA; " in site.mail()["INBOX"][0]


def test_a_handler_from_before_a_fork_says_once_that_it_cannot_reload(embed, monkeypatch, caplog):
    site = embed()
    monkeypatch.setattr(handler_module.os, "getpid", lambda: 1)
    assert codes(site.send(mail()) + site.send(mail())) == [250, 250]
    assert caplog.text.count("before a fork") == 1
