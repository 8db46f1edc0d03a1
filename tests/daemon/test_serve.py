"""`serve` through its sockets and signals."""

import json
import os
import signal
import smtplib
import socket
import ssl
from urllib.request import ProxyHandler, build_opener

import pytest
import trustme
from prometheus_client.parser import text_string_to_metric_families

from support.cli import run
from support.daemon import Daemon, transact
from support.mail import mail
from support.servers import free_port, is_listening, wait_until
from support.sink import Sink

DELIVERED = (250, "2.0.0 Delivered")


def test_each_listener_delivers_and_logs_one_line_without_the_text(site, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "lmtp"
    daemon = site()
    daemon.configure(listen=[*daemon.listen, f"lmtp+unix:{path}"], workers=2)
    raws = [mail("Secret subject", f"refund\n.{'x' * 5000}\nü {number}") for number in range(3)]
    with daemon:
        assert daemon.send(raws[0], sender="") == [DELIVERED]
        assert daemon.send(raws[1], to=["ü@example.org", "b@example.org"], lmtp=True) == 2 * [
            DELIVERED
        ]
        with smtplib.LMTP(str(path)) as client:
            client.ehlo()
            assert transact(client, raws[2]) == [DELIVERED]
    assert not path.exists()
    stored = daemon.mail()["Billing"]
    assert [content[-len(raw) :] for content, raw in zip(stored, raws, strict=True)] == raws
    assert stored[0].startswith(b"Return-Path: <>\r\nReceived: from client.example.net ([127.")
    assert daemon.log.count(" delivered mailbox=default id=<") == 3
    assert "Secret" not in daemon.log


def test_it_relays_for_no_one(serve):
    daemon = serve(accept=["*@example.org"])
    strangers = [
        "a@example.com",
        "a@example.org.example.com",
        "a%example.com@example.org",
        "example.com!a@example.org",
        '"a@example.com"@example.org',
        "@example.org:a@example.com",
    ]
    assert {code for code, _ in daemon.send(mail(), to=strangers)} == {550}
    assert daemon.mail() == {}
    assert daemon.send(mail(), to="Postmaster") == [DELIVERED]


def test_only_allowed_clients_get_in(serve):
    daemon = serve(allow=["127.0.0.2"])
    with pytest.raises(smtplib.SMTPConnectError, match="554"):
        daemon.connect()
    with smtplib.SMTP("127.0.0.1", daemon.smtp_port, source_address=("127.0.0.2", 0)) as client:
        assert client.noop()[0] == 250


def test_starttls_can_be_required(serve, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pem.write_to_path(tmp_path / "tls.pem")
    daemon = serve(tls={"certificate": "tls.pem", "required": True})
    with socket.create_connection(("127.0.0.1", daemon.smtp_port)) as clumsy:
        clumsy.sendall(b"STARTTLS\r\n")
        wait_until(lambda: b"Ready" in clumsy.recv(1000), "STARTTLS")
        clumsy.sendall(b"no handshake\r\n")
        daemon.wait_for_log("TLS handshake failed")
    raw = mail(body="a long line\n" * 50_000)
    with daemon.connect() as client:
        assert client.mail("a@example.net")[0] == 530
        client.starttls(context=context)
        client.ehlo()
        assert transact(client, raw) == [DELIVERED]
    (stored,) = daemon.mail()["INBOX"]
    assert stored.endswith(raw)
    assert b"with ESMTPS;" in stored


def test_sigterm_finishes_the_message_under_way(serve):
    daemon = serve()
    idle, busy = daemon.connect(), daemon.connect()
    busy.mail("a@example.net"), busy.rcpt("b@example.org"), busy.docmd("DATA")
    busy.send(mail(body="refund"))
    daemon.process.terminate()
    assert idle.getreply()[0] == 421
    assert not is_listening(daemon.smtp_port)
    busy.send(b".\r\n")
    assert busy.getreply()[0] == 250
    assert daemon.process.wait() == 0
    assert list(daemon.mail()) == ["Billing"]


def test_kill_9_leaves_nothing_behind_and_a_restart_works(site, tmp_path_factory):
    daemon = site(workers=2)
    daemon.configure(listen=[*daemon.listen, f"lmtp+unix:{tmp_path_factory.mktemp('run')}/lmtp"])
    with daemon:
        client, workers = daemon.connect(), daemon.workers
        daemon.kill()
        assert not is_listening(daemon.smtp_port)
        assert client.sock.recv(1) == b""
        wait_until(lambda: not any(map(is_running, workers)), "the workers to end")
        assert run("status", "-c", daemon.config, status=3).stdout.startswith("No daemon")
        daemon.start()
        assert daemon.send(mail()) == [DELIVERED]


def is_running(pid):
    try:
        with open(f"/proc/{pid}/status") as status:
            return "zombie" not in status.read()
    except OSError:
        return False


def test_a_dead_worker_is_replaced_with_the_last_good_rules(serve):
    daemon = serve()
    (daemon.rules / "Bugs.rules").write_text("freeze -> Bugs\n")
    daemon.wait_for_log("reloaded")
    (daemon.rules / "Bugs.rules").write_text("freeze & -> Bugs\n")
    daemon.wait_for_log("Bugs.rules:1:")
    (worker,) = daemon.workers
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: daemon.workers not in ([], [worker]), "another worker")
    wait_until(lambda: is_greeting(daemon), "a greeting")
    daemon.send(mail(body="freeze"))
    assert list(daemon.mail()) == ["Bugs"]


def test_a_dead_worker_is_replaced_though_a_template_has_broken(serve, tmp_path):
    template = tmp_path / "thanks.txt"
    template.write_text("Thank you.")
    routes = {"Billing": {"reply": {"template": template.name, "from": "support@example.org"}}}
    with Sink() as relay:
        daemon = serve(routes=routes, relay=f"smtp://127.0.0.1:{relay.port}")
        template.write_text("Thank you, {{ sender")
        daemon.wait_for_log("the last good configuration stays")
        os.kill(daemon.workers[0], signal.SIGKILL)
        daemon.wait_for_log("sends no replies until")
        assert daemon.send(mail(body="refund")) == [DELIVERED]
        assert not relay.mail

        template.write_text("Thank you, {{ sender }}.")
        daemon.wait_for_log("reloaded")
        daemon.send(mail(body="refund"))
        assert len(relay.mail) == 1


def is_greeting(daemon):
    try:
        return daemon.connect().quit()
    except smtplib.SMTPException:
        return False


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"rules": {"Bad": "refund ->"}}, "Bad.rules:1:"),
        ({"listen": None}, "nothing to listen on"),
        ({"tls": {"certificate": "config.yaml"}}, "not a PEM certificate"),
        ({"metrics": "nowhere"}, "HOST:PORT"),
        ({"listen": ["maildir:config.yaml"]}, "cannot use the maildir"),
    ],
)
def test_a_mistake_at_start_is_one_clear_line(site, settings, complaint):
    (line,) = run("serve", "-c", site(**settings).config, status=1).stderr.splitlines()
    assert complaint in line


def test_a_port_or_a_configuration_in_use_is_a_clear_error(serve):
    daemon = serve()
    assert "already running" in run("serve", "-c", daemon.config, status=1).stderr
    other = daemon.directory / "other.yaml"
    other.write_text(daemon.config.read_text())
    assert f"cannot listen on {daemon.listen[0]}" in run("serve", "-c", other, status=1).stderr
    assert daemon.send(mail()) == [DELIVERED]


def test_a_metrics_port_in_use_is_a_clear_error(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        daemon = site(metrics=f"127.0.0.1:{taken.getsockname()[1]}")
        assert "cannot serve metrics" in run("serve", "-c", daemon.config, status=1).stderr


def test_a_worker_stops_whichever_of_its_threads_is_given_the_signal(serve):
    daemon = serve()
    (worker,) = daemon.workers
    os.kill(max({*map(int, os.listdir(f"/proc/{worker}/task"))} - {worker}), signal.SIGTERM)
    daemon.wait_for_log(f"worker {worker} ended with status 0")


def test_what_an_operator_sees(serve, tmp_path_factory):
    port, notify = free_port(), tmp_path_factory.mktemp("run") / "notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(notify))
        systemd.settimeout(60)
        options = {"env": {"NOTIFY_SOCKET": str(notify)}}
        daemon = serve(log="json", metrics=f"127.0.0.1:{port}", workers=2, options=options)
        assert systemd.recv(100) == b"READY=1"
    hostile = '<"\x1b[2J"@example.net>'
    for body in ("refund", "refund", "hello"):
        daemon.send(mail(body=body, headers={"Message-ID": hostile}))

    fetch = build_opener(ProxyHandler({})).open
    assert fetch(f"http://127.0.0.1:{port}/health").read() == b"ok\n"
    text = fetch(f"http://127.0.0.1:{port}/metrics").read().decode()
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["kitcat_messages_total", "default", "delivered"] == 3
    assert samples["kitcat_filed_total", "Billing", "default"] == 2
    assert samples["kitcat_message_seconds_bucket", "+Inf"] == 3
    assert (samples["kitcat_rules", "default"], samples["kitcat_workers",]) == (3, 2)

    daemon.config.write_text("listen: [")
    daemon.wait_for_log("the last good configuration stays")
    wait_until(lambda: "Error:" in run("status", "-c", daemon.config).stdout, "the error to show")
    status = json.loads(run("status", "-c", daemon.config, "--json").stdout)
    assert status["mailboxes"]["default"]["messages"] == {"delivered": 3}
    assert {row["category"]: row["total"] for row in status["filed"]} == {"Billing": 2, None: 1}

    events = [json.loads(line) for line in daemon.log.splitlines()]
    delivered = [event for event in events if event["message"] == "delivered"]
    assert [event["folder"] for event in delivered] == ["Billing", "Billing", "INBOX"]
    assert "\x1b" not in daemon.log


@pytest.mark.parametrize("role", ["relay", "deliver"])
def test_status_names_a_server_that_is_down_until_it_is_back(serve, tmp_path_factory, role):
    other = Daemon(tmp_path_factory.mktemp("other"))
    routes = {"Billing": {"forward": ["team@example.org"]}} if role == "relay" else {}
    daemon = serve(routes=routes, accept=["*@example.org"], **{role: other.listen[0]})

    def errors():
        return json.loads(run("status", "-c", daemon.config, "--json").stdout)["errors"]

    assert daemon.send(mail(body="refund"))[0][0] == 451
    wait_until(errors, "the error to show")
    assert errors() == [f"cannot use {other.listen[0]}: Connection refused"]
    with other:
        assert daemon.send(mail(body="refund"))[0][0] == 250
    wait_until(lambda: not errors(), "the error to go")
