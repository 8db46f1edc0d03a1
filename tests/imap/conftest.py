from contextlib import ExitStack, closing
from functools import cache

import pytest

from kitcat_mail.store.imap.source import open_account
from support.dovecot import PASSWORD, Dovecot
from support.imap import Owner, Tap

# The namespaces that Cyrus has with `altnamespace: off`.
SHARED_AT_THE_TOP = """
namespace inbox {
  prefix = INBOX.
}
namespace shared {
  type = public
  separator = .
  location = maildir:~/Shared
}
"""
SERVERS = {
    "stock": {"tls": True},
    "without MOVE": {"settings": "imap_capability = IMAP4rev1 IDLE UIDPLUS MULTIAPPEND LITERAL+"},
    "bare": {"settings": "imap_capability = IMAP4rev1 MULTIAPPEND"},
    "prefixed": {"separator": ".", "settings": "namespace inbox {\n prefix = INBOX.\n}"},
    "shared at the top": {"separator": ".", "settings": SHARED_AT_THE_TOP},
}


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("KITCAT_IMAP_PASSWORD", PASSWORD)


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as running:
        yield cache(lambda kind: running.enter_context(Dovecot(**SERVERS[kind])))


@pytest.fixture
def server():
    """The kind of server. Parametrize this to choose another."""
    return "stock"


@pytest.fixture
def owner(servers, server):
    return Owner(servers(server))


@pytest.fixture
def tap(owner):
    with Tap(owner.dovecot.imap_port) as tap:
        yield tap


@pytest.fixture
def account(owner, tap):
    with closing(open_account(owner.url(port=tap.port))) as account:
        yield account
