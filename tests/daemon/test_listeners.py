from threading import Event
from types import SimpleNamespace

from kitcat_mail.config import Mailbox
from kitcat_mail.daemon import sources


def test_a_listener_that_waits_for_its_server_holds_up_neither_reload_nor_stop(monkeypatch):
    started, answered, ended = Event(), Event(), Event()

    def run(stop):
        started.set()
        answered.wait(30)
        ended.set()

    monkeypatch.setattr(sources, "RELOAD_SECONDS", 0)
    monkeypatch.setattr(sources, "STOP_SECONDS", 0)
    monkeypatch.setattr(sources.Sources, "_listener", lambda *_: SimpleNamespace(run=run))
    config = SimpleNamespace(mailboxes={"ann": Mailbox(name="ann", listen=("INBOX",))})
    running = sources.Sources(SimpleNamespace(config=config), enabled=True)
    running.update(check=False)
    assert started.wait(30)
    config.mailboxes.clear()
    running.update(check=False)
    running.close()
    assert not ended.is_set()

    monkeypatch.setattr(sources, "STOP_SECONDS", 30)
    answered.set()
    running.close()
    assert ended.is_set()
