import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import yaml
from imapclient import SocketTimeout

from kitcat_mail import config
from kitcat_mail.daemon import imap
from kitcat_mail.errors import KitcatError
from kitcat_mail.store.imap import login, session
from support.daemon import pipeline_of
from support.mail import mail
from support.servers import free_port, wait_until
from support.sink import Sink


class Listening:
    """A listener on a thread, for the length of a `with` block. It may be entered again."""

    def __init__(self, directory, url, **settings):
        (directory / "rules").mkdir(exist_ok=True)
        (directory / "rules/Billing.rules").write_text("refund -> Billing\n")
        (directory / "thanks.txt").write_text("Thank you.\n")
        (directory / "config.yaml").write_text(yaml.safe_dump({"listen": [url], **settings}))
        self.config = config.load(directory / "config.yaml")

    def __enter__(self):
        self.pipeline, self._stop = pipeline_of(self.config), threading.Event()
        self.listener = imap.ImapListener(self.pipeline, "default", self.config.mailbox().listen[0])
        self.listener.check()
        self._thread = threading.Thread(target=self.listener.run, args=[self._stop], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stop.set()
        self._thread.join(60)
        assert not self._thread.is_alive()
        self.pipeline.close()

    def decisions(self):
        return sum(self.pipeline.journal.counts().values())


@pytest.fixture
def listening(owner, tap, tmp_path, monkeypatch, caplog):
    """Polling is too slow for any test to pass by it, unless the test asks for it."""
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(imap, "AFTER_A_REFUSAL", (0.05, 0.2))
    return lambda **settings: Listening(tmp_path, owner.url(port=tap.port), **settings)


@pytest.fixture
def relay():
    with Sink() as sink:
        yield sink


def refund(subject):
    return mail(subject, "A refund, please.", headers={"Return-Path": f"<{subject}@example.net>"})


def routes(relay, **route):
    return {"relay": relay.url, "routes": {"Billing": route}}


@pytest.mark.parametrize("server", ["stock", "without MOVE"])
def test_new_mail_is_moved_unread_and_unchanged(owner, listening, tap):
    with listening() as daemon:
        wait_until(lambda: tap.count("^IDLE"), "IDLE")
        owner.add("INBOX", mail("unsure"), raw := refund("sure"))
        owner.wait_for({"INBOX": ["unsure"], "Billing": ["sure"]})
    assert owner.dovecot.mail(owner.user)["Billing"] == [raw]
    assert owner.flags("Billing") | owner.flags("INBOX") == {"sure": set(), "unsure": set()}
    assert daemon.decisions() == 2


@pytest.mark.parametrize("server", ["bare"])
def test_a_server_without_idle_is_polled(owner, listening, tap):
    with listening(imap={"poll_seconds": 0.05}):
        wait_until(lambda: tap.count("^SELECT") > 4, "polling")
        owner.add("INBOX", refund("new"))
        wait_until(lambda: "Billing" in owner.subjects(), "the move")
    assert not tap.count("^IDLE")


def test_polling_stands_behind_an_idle_that_stays_silent(owner, listening, tap):
    def silence(data):
        return b"" if tap.commands[-1:] == ["IDLE"] and b"idling" not in data else data

    tap.edit_response = silence
    with listening(imap={"poll_seconds": 1}):
        wait_until(lambda: tap.count("^IDLE"), "IDLE")
        owner.add("INBOX", refund("new"))
        owner.wait_for({"Billing": ["new"]})


@pytest.mark.parametrize("greeting", [b"* 9 EXISTS\r\n+ idling\r\n", b"+ idling\r\n* 9 EXISTS\r\n"])
def test_news_at_the_very_start_of_idle_is_heard(listening, tap, caplog, greeting):
    tap.edit_response = lambda data: data.replace(b"+ idling\r\n", greeting)
    with listening():
        wait_until(lambda: tap.count("^IDLE") > 1, "another look")
    assert "trying again" not in caplog.text


def test_the_backlog_is_neither_moved_nor_answered(owner, listening, relay):
    owner.add("INBOX", refund("old"), date=datetime.now(UTC) - timedelta(hours=1))
    owner.add("INBOX", refund("recent"))
    reply = {"template": "thanks.txt", "from": "support@example.org"}
    with listening(**routes(relay, reply=reply)):
        owner.add("INBOX", refund("new"))
        owner.wait_for({"INBOX": ["old", "recent"], "Billing": ["new"]})
    assert [sent.recipients for sent in relay.mail] == [["new@example.net"]]


def test_the_login_is_one_of_our_addresses(owner, listening, relay):
    def to_us(sender):
        return mail(sender, "refund", to=owner.user, headers={"Return-Path": f"<{sender}>"})

    with listening(**routes(relay, reply={"template": "thanks.txt", "from": "desk@example.org"})):
        owner.add("INBOX", to_us("ann@example.net"), to_us(owner.user))
        owner.wait_for({"Billing": ["ann@example.net", owner.user]})
    assert [sent.recipients for sent in relay.mail] == [["ann@example.net"]]


def test_mail_that_came_while_we_were_stopped_is_sorted(owner, listening):
    with (daemon := listening()):
        owner.add("INBOX", mail("unsure"))
        wait_until(daemon.decisions, "a decision")
    owner.add("INBOX", refund("meanwhile"))
    with daemon:
        owner.wait_for({"INBOX": ["unsure"], "Billing": ["meanwhile"]})
    assert daemon.decisions() == 2


def test_what_a_person_moves_to_the_inbox_stays_there(owner, listening):
    owner.add("Billing", refund("archived"), date=datetime.now(UTC) - timedelta(minutes=1))
    with (daemon := listening()):
        owner.add("INBOX", refund("first"), refund("second"))
        owner.wait_for({"Billing": ["archived", "first", "second"]})
        owner.move("first", "Billing", "INBOX")
        owner.move("archived", "Billing", "INBOX")
    owner.move("second", "Billing", "INBOX")
    with daemon:
        owner.add("INBOX", refund("third"))
        owner.wait_for({"INBOX": ["archived", "first", "second"], "Billing": ["third"]})


@pytest.mark.parametrize("running", [False, True])
def test_a_new_uidvalidity_sorts_only_what_is_new(owner, listening, caplog, running):
    owner.add("INBOX", refund("old"), date=datetime.now(UTC) - timedelta(hours=1))
    owner.add("INBOX", refund("recent"), date=datetime.now(UTC) + timedelta(minutes=1))
    with (daemon := listening()):
        owner.add("INBOX", refund("back"), mail("unsure"))
        owner.wait_for({"INBOX": ["old", "recent", "unsure"], "Billing": ["back"]})
        owner.move("back", "Billing", "INBOX")
        if running:
            owner.renumber()
            owner.add("INBOX", refund("new"))
            wait_until(lambda: daemon.decisions() == 3, "a third decision")
    if not running:
        owner.renumber()
        owner.add("INBOX", refund("new"))
    with daemon:
        owner.wait_for({"INBOX": ["back", "old", "recent", "unsure"], "Billing": ["new"]})
    assert "renumbered" in caplog.text and daemon.decisions() == 3


def test_a_folder_that_is_rebuilt_with_new_dates_sorts_only_what_is_new(owner, listening):
    earlier = datetime.now(UTC) - timedelta(hours=1)
    stamped = f"Received: by mx; {format_datetime(earlier)}\r\n".encode() + refund("stamped")
    backlog = stamped, mail("dated", "refund", headers={"Date": format_datetime(earlier)})
    owner.add("INBOX", *backlog, date=earlier)
    with (daemon := listening()):
        pass
    with owner.client() as client:
        client.select_folder("INBOX")
        client.delete_messages(client.search())
        client.expunge()
    owner.add("INBOX", *backlog, refund("new"))
    owner.renumber()
    with daemon:
        owner.wait_for({"INBOX": ["dated", "stamped"], "Billing": ["new"]})
    assert daemon.decisions() == 1


def test_a_server_that_has_fallen_silent_does_not_hold_up_the_stop(listening, tap):
    with listening():
        wait_until(lambda: tap.count("^IDLE") and tap.last_response.startswith(b"+"), "IDLE")
        tap.edit_response = lambda data: b""


def test_a_failure_is_known_for_as_long_as_it_lasts(owner, listening, tap, monkeypatch):
    with listening(imap={"poll_seconds": 0.05}) as daemon:
        wait_until(lambda: tap.count("^IDLE"), "IDLE")
        with monkeypatch.context() as changed:
            changed.setenv("KITCAT_IMAP_PASSWORD", "expired")
            tap.break_at("SELECT", obeyed=False)
            wait_until(lambda: "refused the password" in daemon.listener.problem, "the problem")
        wait_until(lambda: not daemon.listener.problem, "its end")


def test_sorting_resumes_after_the_server_restarts(owner, listening, tap):
    with (daemon := listening()):
        wait_until(lambda: tap.count("^IDLE"), "IDLE")
        owner.dovecot.restart()
        owner.add("INBOX", refund("a"))
        owner.wait_for({"Billing": ["a"]})
    owner.dovecot.stop()
    with daemon:  # an account that has worked before may be out of reach at the start
        owner.dovecot.start()
        owner.add("INBOX", refund("b"))
        owner.wait_for({"Billing": ["a", "b"]})


def test_the_first_start_fails_on_a_server_out_of_reach(owner, tmp_path):
    with pytest.raises(KitcatError, match="cannot connect"):
        Listening(tmp_path, owner.url(port=free_port())).__enter__()


def test_a_dead_relay_holds_back_only_the_mail_that_needs_it(owner, listening, relay, tmp_path):
    relay.refusals["DATA"] = "451 4.3.0 Later"
    daemon = listening(**routes(relay, forward=["accounts@example.org"]))
    (tmp_path / "rules/Sales.rules").write_text("quote -> Sales\n")
    with daemon:
        owner.add("INBOX", raw := refund("waits"), mail("quote"))
        owner.wait_for({"INBOX": ["waits"], "Sales": ["quote"]})
        relay.refusals.clear()
        owner.wait_for({"Billing": ["waits"], "Sales": ["quote"]})
    assert [sent.content.endswith(raw) for sent in relay.mail] == [True]


def test_a_route_that_keeps_no_copy_sends_it_to_the_trash(owner, listening, relay):
    owner.add("Deleted Items")
    with listening(**routes(relay, forward=["accounts@example.org"], keep=False)):
        owner.add("INBOX", refund("passed"))
        owner.wait_for({"Deleted Items": ["passed"]})
    assert len(relay.mail) == 1


def test_a_folder_that_cannot_be_made_leaves_the_mail_in_the_inbox(owner, listening, caplog):
    with listening(routes={"Billing": "~billing"}) as daemon:
        owner.add("INBOX", refund("stays"))
        wait_until(daemon.decisions, "a decision")
    assert owner.subjects() == {"INBOX": ["stays"]}
    assert "cannot create the folder '~billing'" in caplog.text


def test_a_move_that_the_server_refuses_is_tried_again(owner, listening, caplog):
    owner.add("Billing")
    (drafts := owner.dovecot.maildir(owner.user) / ".Billing/tmp").chmod(0o500)
    with listening():
        owner.add("INBOX", refund("waits"))
        wait_until(lambda: "cannot move mail to 'Billing'" in caplog.text, "the refusal")
        drafts.chmod(0o700)
        owner.wait_for({"Billing": ["waits"]})


def test_a_burst_shares_its_round_trips(owner, listening, tap, monkeypatch):
    monkeypatch.setattr(imap, "GATHERING", 60)
    subjects = [f"n{number:02}" for number in range(50)]
    with listening():
        owner.add("INBOX", *map(refund, subjects))
        owner.wait_for({"Billing": subjects})
    assert tap.count("^UID MOVE") == 1


@pytest.mark.parametrize("obeyed", [False, True])
def test_a_dropped_move_is_forwarded_and_answered_once(owner, listening, tap, relay, obeyed):
    reply = {"template": "thanks.txt", "from": "support@example.org"}
    tap.break_at("UID MOVE", obeyed=obeyed)
    with listening(**routes(relay, reply=reply, forward=["accounts@example.org"])):
        owner.add("INBOX", refund("ann"))
        assert tap.broke.wait(30)
        owner.add("INBOX", mail("later", "refund", headers={"Precedence": "bulk"}))
        owner.wait_for({"Billing": ["ann", "later"]})
    forward, answer = ["accounts@example.org"], ["ann@example.net"]
    assert [sent.recipients for sent in relay.mail] == [forward, answer, forward]


@pytest.mark.parametrize("server", ["without MOVE"])
def test_a_dropped_copy_and_then_a_new_uidvalidity_leave_one_copy(owner, listening, tap):
    tap.break_at("UID COPY", obeyed=True, action=owner.rebuild)
    with listening():
        owner.add("INBOX", refund("once"))
        assert tap.broke.wait(30)
        owner.add("INBOX", refund("later"))
        owner.wait_for({"Billing": ["later", "once"]})


@pytest.mark.parametrize("server", ["without MOVE"])
def test_a_slow_copy_is_waited_for_and_not_asked_for_again(owner, listening, tap, monkeypatch):
    both, copied = threading.Barrier(2), threading.Event()

    def dawdle(line):
        if b"UID COPY" in line:
            with suppress(threading.BrokenBarrierError):
                both.wait(2)
            copied.set()
        return line

    for module in login, session:
        monkeypatch.setattr(module, "TIMEOUT", SocketTimeout(connect=15, read=1))
    tap.edit_command = dawdle
    with listening():
        owner.add("INBOX", refund("once"))
        assert copied.wait(30)
        wait_until(lambda: tap.count("^UID EXPUNGE"), "the move")
    assert owner.subjects() == {"Billing": ["once"]}
    assert tap.count("^UID COPY") == 1


@pytest.mark.parametrize("server", ["without MOVE"])
def test_a_copy_that_the_server_makes_late_doubles_the_message_at_worst(owner, listening, tap):
    def overtake(data):
        if b"[COPYUID" in data:
            tap.release()
        return data

    tap.break_at("UID COPY", obeyed="later")
    tap.edit_response = overtake
    with listening():
        owner.add("INBOX", refund("twice"))
        owner.wait_for({"Billing": ["twice", "twice"]})


def test_shadow_mode_moves_nothing(owner, listening):
    with listening(shadow=True) as daemon:
        owner.add("INBOX", refund("stays"))
        wait_until(daemon.decisions, "a decision")
    assert owner.subjects() == {"INBOX": ["stays"]}


def test_a_second_listener_on_the_same_state_waits_its_turn(owner, listening, tap, caplog):
    with listening():
        wait_until(lambda: tap.count("^IDLE"), "IDLE")
        with listening() as second:
            wait_until(lambda: "another kitcat-mail" in caplog.text, "the warning")
            owner.add("INBOX", mail("unsure"), refund("once"))
            owner.wait_for({"INBOX": ["unsure"], "Billing": ["once"]})
    assert second.decisions() == 2


def test_pauses_double_up_to_a_limit():
    backoff = imap.Backoff(1, 5)
    assert [backoff.pause() for _ in range(5)] == [1, 2, 4, 5, 5]
    backoff.reset()
    assert backoff.pause() == 1
