"""Huge, nested and idle clients, and a disk that takes no more."""

import re
import resource
import smtplib
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from kitcat_mail.daemon.connection import DELIVERIES
from support.daemon import transact
from support.mail import mail
from support.servers import wait_until

MEGABYTE = 1 << 20
LINE = b"QUJD" * 19 + b"\r\n"


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def huge(megabytes):
    headers = {"Content-Type": "application/pdf", "Content-Transfer-Encoding": "base64"}
    return mail(body="", headers=headers) + LINE * (megabytes * MEGABYTE // len(LINE))


def begin_data(daemon):
    client = daemon.connect()
    client.mail("a@example.net"), client.rcpt("b@example.org"), client.docmd("DATA")
    return client


def test_monsters_and_idle_clients_do_not_hold_up_other_mail(serve):
    parts = "".join(
        f"--b{n}\nContent-Type: multipart/mixed; boundary=b{n + 1}\n\n" for n in range(2000)
    )
    monsters = [
        mail(body=parts, headers={"Content-Type": "multipart/mixed; boundary=b0"}),
        mail(body="<div>" * 80_000, headers={"Content-Type": "text/html"}),
        mail(subject="=?utf-8?q?x?= " * 6000),
        mail(to="a@example.org, " * 6000),
    ]
    daemon = serve()
    (worker,) = daemon.workers
    before, large = peak_megabytes(worker), huge(25)
    with ExitStack() as cleanup, ThreadPoolExecutor(len(monsters)) as pool:
        for _ in range(500):
            idle = cleanup.enter_context(socket.create_connection(("127.0.0.1", daemon.smtp_port)))
        assert idle.recv(3) == b"220"
        unfinished = [begin_data(daemon) for _ in range(6)]
        for client in unfinished:
            client.send(large)
        sending = pool.map(daemon.send, monsters)
        assert daemon.send(mail(body="refund"))[0][0] == 250
        assert peak_megabytes(worker) - before < 60  # 150 MB are under way
        for client in unfinished:
            client.send(b".\r\n")
        assert [client.getreply()[0] for client in unfinished] == [250] * 6
        assert [code for ((code, _),) in sending] == [250] * len(monsters)
    assert peak_megabytes(worker) - before < 250
    stored = daemon.mail()["INBOX"]
    assert sum(content.endswith(large) for content in stored) == 6
    assert all(any(content.endswith(raw) for content in stored) for raw in monsters)


def test_a_client_that_never_reads_or_never_ends_costs_no_memory(serve):
    daemon = serve(limits={"message_size": "1 MB"})
    (worker,) = daemon.workers
    before = peak_megabytes(worker)
    with socket.create_connection(("127.0.0.1", daemon.smtp_port), timeout=1) as deaf:
        with suppress(TimeoutError):
            for _ in range(100):
                deaf.sendall(b"VRFY\r\n" * 100_000)
        with begin_data(daemon) as endless:
            for _ in range(100):
                endless.send(b"x" * MEGABYTE)
            endless.send(b"\r\n.\r\n")
            assert endless.getreply()[0] == 552
            assert transact(endless, mail())[0][0] == 250
    assert peak_megabytes(worker) - before < 30


def test_a_crowd_of_busy_clients_does_not_hold_up_other_mail(serve):
    daemon = serve()
    clients = [daemon.connect() for _ in range(DELIVERIES + 8)]
    finished = threading.Event()

    def chatter(client):
        while not finished.is_set():
            assert client.noop()[0] == 250

    with ThreadPoolExecutor(len(clients)) as pool:
        chattering = pool.map(chatter, clients)
        try:
            assert daemon.send(mail())[0][0] == 250
        finally:
            finished.set()
    assert len(list(chattering)) == len(clients)


def test_clients_over_the_limit_are_told_to_come_back(serve):
    daemon = serve(limits={"connections": 2}, workers=2)
    first, second = daemon.connect(), daemon.connect()
    with pytest.raises(smtplib.SMTPConnectError, match="421"):
        daemon.connect()
    first.close(), second.close()

    def is_greeted():
        with socket.create_connection(("127.0.0.1", daemon.smtp_port)) as client:
            return client.recv(3) == b"220"

    wait_until(is_greeted, "a free place")


def test_an_idle_client_is_sent_away(serve):
    daemon = serve(limits={"idle_seconds": 0.2})
    with socket.create_connection(("127.0.0.1", daemon.smtp_port), timeout=60) as client:
        assert [line[:3] for line in client.makefile("rb")] == [b"220", b"421"]


def test_a_message_that_is_cut_off_is_not_delivered(serve):
    daemon = serve()
    client = begin_data(daemon)
    client.send(mail())
    client.close()
    daemon.send(mail(body="refund"))
    daemon.stop()
    assert list(daemon.mail()) == ["Billing"]


@pytest.mark.parametrize("abruptly", [False, True])
def test_a_whole_message_is_delivered_though_its_client_leaves(serve, abruptly):
    daemon = serve()
    client = begin_data(daemon)
    client.send(mail() + b".\r\n")
    if abruptly:
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()
    else:
        client.sock.shutdown(socket.SHUT_WR)
        assert client.getreply()[0] == 250
    daemon.wait_for_log(" delivered ")
    assert daemon.stop() == 0
    assert "error" not in daemon.log


def test_what_does_not_fit_on_the_disk_is_deferred(serve):
    daemon = serve()
    (worker,) = daemon.workers
    resource.prlimit(worker, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    fits_in_memory, needs_the_spool = mail() + LINE * 2000, huge(2)
    with daemon.connect() as client:
        assert transact(client, fits_in_memory)[0][0] == 451
        assert transact(client, needs_the_spool)[0][0] == 452
        assert daemon.mail() == {}
        resource.prlimit(worker, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert transact(client, needs_the_spool)[0][0] == 250
