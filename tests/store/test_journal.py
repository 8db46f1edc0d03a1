import multiprocessing
import sqlite3
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from kitcat_mail.message import parse
from kitcat_mail.store import database
from kitcat_mail.store.journal import (
    DAY,
    HOUR,
    Claim,
    Entry,
    Journal,
    JournalError,
    content_key,
)
from kitcat_mail.store.threads import find_home, links

WEEK = 7 * DAY


def entry(message_id="<1@example.org>", **changes):
    usual = {"time": time.time(), "mailbox": "support", "category": "billing", "confidence": 0.9}
    return Entry(message_id=message_id, **{**usual, "folder": "Billing", **changes})


def key_of(raw):
    return content_key(parse(raw), raw)


def skip_ahead(monkeypatch, seconds):
    later = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: later)


def test_a_decision_is_read_back_whole_by_another_connection(tmp_path):
    written = entry(
        runner_up=("Entwürfe", 0.2),
        by_thread=True,
        fingerprint="ab12",
        reasons=(("rules/billing.rules", 3, "refund -> billing +1.42"),),
    )
    Journal(tmp_path).record([written, entry("<2@example.org>"), entry(mailbox="sales")])

    assert Journal(tmp_path).lookup("<1@example.org>", "support") == [written]
    assert len(Journal(tmp_path).lookup("<1@example.org>")) == 2


def test_only_mail_that_was_really_filed_counts_as_filed(tmp_path):
    journal = Journal(tmp_path)
    journal.record(
        [
            entry("<filed@x>", identity=1),
            entry("<unsure@x>", category=None, folder=None, identity=2),
            entry("<shadow@x>", shadow=True, identity=3),
            entry("<yesterday@x>", time=time.time() - DAY),
        ]
    )

    assert journal.counts(time.time() - HOUR) == {("support", "billing"): 1, ("support", None): 2}
    filings = journal.filings("support", [1, 2, 3])
    assert {identity: ours.folder for identity, ours in filings.items()} == {1: "Billing", 2: None}


def test_old_decisions_go_but_actions_outlast_a_senders_retries(tmp_path, monkeypatch):
    journal = Journal(tmp_path, retention_days=1)
    journal.record([entry()])
    journal.mark_done("key", "forward")

    skip_ahead(monkeypatch, 5 * DAY)
    journal.record([])
    assert journal.lookup("<1@example.org>") == []
    assert journal.done_at("key", "forward")

    skip_ahead(monkeypatch, 5 * DAY)
    journal.record([])
    assert not journal.done_at("key", "forward")


def test_a_retry_has_the_same_key_and_a_reused_message_id_has_not():
    raw = b"Message-ID: <1@x>\r\nSubject: Hello\r\n\r\nFirst\r\n"

    assert key_of(b"Received: from backup-mx\r\n" + raw) == key_of(raw)
    assert key_of(raw.replace(b"First", b"Second")) != key_of(raw)
    assert key_of(raw.replace(b"Hello", b"Goodbye")) != key_of(raw)


def test_the_same_alert_sent_twice_without_a_message_id_is_two_messages():
    alert = b"Subject: Disk full\r\n\r\nAgain\r\n"

    assert key_of(b"Received: id 1\r\n" + alert) != key_of(b"Received: id 2\r\n" + alert)


def test_a_sender_gets_each_template_once_an_interval_across_restarts(tmp_path, monkeypatch):
    def claim(sender, template):
        answer = Journal(tmp_path).claim_reply(sender, template, interval=WEEK, hourly_cap=100)
        return answer is Claim.GRANTED

    assert claim("ann@example.org", "billing")
    assert not claim("Ann@Example.org", "billing")
    assert claim("ann@example.org", "shipping")
    Journal(tmp_path).release_reply("ann@example.org", "shipping")
    assert claim("ann@example.org", "shipping")

    skip_ahead(monkeypatch, WEEK + 1)
    assert claim("ann@example.org", "billing")


def claim_many(state):
    journal = Journal(state, patience=10)
    senders = (f"{number}@example.org" for number in range(40))
    answers = {one: journal.claim_reply(one, "t", interval=WEEK, hourly_cap=25) for one in senders}
    return [one for one, answer in answers.items() if answer is Claim.GRANTED]


def test_workers_that_start_together_share_one_hourly_cap(tmp_path):
    with ProcessPoolExecutor(4, mp_context=multiprocessing.get_context("fork")) as pool:
        claimed = [sender for won in pool.map(claim_many, [tmp_path] * 4) for sender in won]

    assert len(claimed) == len(set(claimed)) == 25


def test_a_locked_journal_refuses_writes_serves_reads_and_recovers(tmp_path):
    journal = Journal(tmp_path, patience=0.01)
    journal.record([entry()])
    with closing(sqlite3.connect(journal.database.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(JournalError, match="locked"):
            journal.record([entry()])
        assert len(journal.lookup("<1@example.org>")) == 1

    journal.record([entry()])
    assert len(journal.lookup("<1@example.org>")) == 2


def test_a_damaged_journal_is_named_and_starts_afresh_once_removed(tmp_path):
    journal = Journal(tmp_path)
    journal.database.path.write_bytes(b"not a database" * 100)
    with pytest.raises(JournalError, match=r"journal\.sqlite: file is not a database"):
        journal.check()

    journal.database.path.unlink()
    assert journal.counts() == {}


def test_a_journal_deleted_under_its_writers_starts_afresh_for_all(tmp_path):
    busy, idle = Journal(tmp_path), Journal(tmp_path)
    busy.record([entry()] * 50)
    idle.record([entry()])
    busy.database.path.unlink()

    busy.record([entry()])
    assert len(Journal(tmp_path).lookup("<1@example.org>")) == 1
    idle.record([entry()])
    busy.record([entry()])
    assert len(Journal(tmp_path).lookup("<1@example.org>")) == 3


def test_an_upgrade_keeps_the_records_and_an_older_release_refuses_the_file(tmp_path, monkeypatch):
    Journal(tmp_path).record([entry()])
    with monkeypatch.context() as next_release:
        step = ("ALTER TABLE decisions ADD COLUMN note TEXT",)
        next_release.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, step))
        upgraded = Journal(tmp_path).database.read("SELECT category, note FROM decisions")
    assert upgraded == [("billing", None)]

    with pytest.raises(JournalError, match="upgrade kitcat-mail"):
        Journal(tmp_path).check()


def test_reading_does_not_make_the_file(tmp_path):
    assert Journal(tmp_path / "var").lookup("<1@example.org>") == []
    assert not (tmp_path / "var").exists()


def test_a_journal_of_the_first_release_still_answers(tmp_path):
    """If this fails, add a migration: the hashes and columns of a released format never change."""
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as connection:
        connection.executescript(Path(__file__).with_name("journal-format-1.sql").read_text())
    journal = Journal(tmp_path)
    first = parse(b"Message-ID: <1@example.org>\nFrom: ann@example.org\nSubject: Order\n\n")
    reply = parse(b"From: ann@example.org\nSubject: Re: Order\n\n")

    assert journal.lookup("<1@example.org>")[0].folder == "Billing"
    (ours,) = journal.filings("support", [links(first).identity]).values()
    assert ours.folder == "Billing"
    assert find_home(journal, "support", links(reply), 1.7e9).category == "returns"
    assert journal.done_at("key", "forward", "bo@example.org") == 1.7e9
