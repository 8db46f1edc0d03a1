"""A thread for each client, and what happens when the system has no more."""

import os
import socket
import threading
from contextlib import ExitStack

import pytest

from kitcat_mail.daemon import orders
from kitcat_mail.daemon.door import MOST_SPARE_THREADS, Door
from support.servers import wait_until


def greet_and_wait(client, lmtp):
    client.send(b"220")
    client.recv(1)


@pytest.fixture
def connect():
    """Hands a new client to a door, and returns the client's end."""

    def hand_over():
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(outside, [orders.SMTP_CLIENT], [theirs.fileno()])
        ours.settimeout(60)
        return clients.enter_context(ours)

    outside, inside = socket.socketpair()
    with outside, inside, open(os.devnull, "wb") as departures:
        door = Door(inside, departures.fileno(), greet_and_wait)
        door.open()
        with ExitStack() as clients:
            yield hand_over
        door.shut()
        door.wait(None)


def test_the_threads_of_a_crowd_end_when_it_has_left(connect):
    before = threading.active_count()
    crowd = [connect() for _ in range(50)]
    assert {client.recv(3) for client in crowd} == {b"220"}
    for client in crowd:
        client.close()
    wait_until(lambda: threading.active_count() < before + MOST_SPARE_THREADS, "threads to end")


def test_with_no_thread_to_be_had_a_client_is_told_to_come_back(connect, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as exhausted:
        exhausted.setattr(threading.Thread, "start", refuse)
        assert [connect().recv(3) for _ in range(2)] == [b"421"] * 2
    assert connect().recv(3) == b"220"
