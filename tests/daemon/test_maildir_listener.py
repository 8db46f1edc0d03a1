import gzip
import logging
import os
import threading
from contextlib import contextmanager, suppress

from kitcat_mail.daemon import maildir_listener
from kitcat_mail.daemon.maildir_listener import MaildirListener
from kitcat_mail.store.maildir import Maildir
from support.cli import run
from support.daemon import mail_in
from support.mail import mail
from support.servers import wait_until
from support.sink import Sink

APART = {"listen": ["maildir:In"]}
IN_PLACE = {"listen": ["maildir:Maildir"], "deliver": None}


def drop(root, raw, name):
    """Deliver as Postfix does, by a link."""
    Maildir(root).create(None)
    (root / "tmp" / name).write_bytes(raw)
    os.link(root / "tmp" / name, root / "new" / name)
    os.unlink(root / "tmp" / name)
    return root / "new" / name


@contextmanager
def listening(pipeline):
    listener = MaildirListener(pipeline, "default", pipeline.mailbox("default").listen[0])
    stop = threading.Event()
    thread = threading.Thread(target=listener.run, args=(stop,))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def wait_until_gone(*paths):
    wait_until(lambda: not any(path.exists() for path in paths), "the mail to be taken")


def test_the_daemon_takes_a_backlog_and_then_new_mail(site):
    daemon = site(**APART)
    source, raw = daemon.directory / "In", mail(body="refund").replace(b"\r\n", b"\n")
    old = drop(source, raw, "1.old")
    os.utime(old, (1e9, 1e9))
    with daemon:
        wait_until_gone(old, drop(source, mail(), "2.new"))
    ours = b"X-KitCat-Category: Billing\nX-KitCat-Confidence: 1.000\n"
    assert daemon.mail()["Billing"] == [ours + raw]
    assert len(daemon.mail()["INBOX"]) == 1
    assert next(daemon.maildir.glob(".Billing/new/*")).stat().st_mtime == 1e9


def test_an_arrival_costs_no_listing_of_the_unread_mail(open_pipeline, monkeypatch):
    pipeline, site = open_pipeline(**APART)
    source, listed, listdir = site.directory / "In", [], os.listdir
    monkeypatch.setattr(maildir_listener, "RESCAN_SECONDS", 3600)
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
    backlog = drop(source, mail(), "1")
    with listening(pipeline):
        wait_until_gone(backlog)
        wait_until_gone(drop(source, mail(), "2"))
    assert len(listed) == 1


def test_in_place_each_message_is_sorted_once_and_read_mail_is_left(open_pipeline):
    pipeline, site = open_pipeline(**IN_PLACE)
    unsure, read = drop(site.maildir, mail(), "1"), site.maildir / "cur/0:2,S"
    read.write_bytes(mail(body="refund"))
    for name in ("2", "3"):
        with listening(pipeline):
            wait_until_gone(unsure, drop(site.maildir, mail(body="crash"), name))
    assert {name: len(each) for name, each in site.mail().items()} == {"INBOX": 2, "Bugs": 2}
    assert sum(pipeline.journal.counts().values()) == 3
    assert read.exists()


def test_unread_mail_keeps_its_flags(open_pipeline):
    pipeline, site = open_pipeline(**IN_PLACE)
    with listening(pipeline):
        wait_until_gone(drop(site.maildir, mail(body="refund"), "1.host,U=7:2,Fa"))
    (sorted_file,) = site.maildir.glob(".Billing/new/*")
    assert sorted_file.name.endswith(":2,F")
    assert ",U=" not in sorted_file.name


def test_mail_that_a_person_moved_back_stays(open_pipeline):
    pipeline, site = open_pipeline(**IN_PLACE)
    with listening(pipeline):
        wait_until_gone(drop(site.maildir, mail(body="refund"), "1"))
        back = next(site.maildir.glob(".Billing/new/*")).rename(site.maildir / "new/2")
        os.utime(back, (1e9, 1e9))
        wait_until_gone(drop(site.maildir, mail(body="crash"), "3"))
    assert back.exists()
    assert set(site.mail()) == {"INBOX", "Bugs"}


def test_mail_that_an_open_client_moves_to_cur_at_once_is_still_sorted(open_pipeline):
    pipeline, site = open_pipeline(**IN_PLACE)
    with listening(pipeline):
        wait_until_gone(drop(site.maildir, mail(), "1"))
        with suppress(FileNotFoundError):
            drop(site.maildir, mail(body="refund"), "2").rename(site.maildir / "cur/2:2,")
        wait_until(lambda: "Billing" in site.mail(), "the delivery")
    assert {name: len(each) for name, each in site.mail().items()} == {"INBOX": 1, "Billing": 1}


def test_a_server_that_delivers_back_into_the_source_makes_no_loop(open_pipeline, caplog):
    caplog.set_level(logging.INFO, "kitcat_mail")
    with Sink() as server:
        settings = {"deliver": server.url, "accept": ["a@example.org"]}
        pipeline, site = open_pipeline(**APART, **settings)
        with listening(pipeline):
            source = site.directory / "In"
            wait_until_gone(drop(source, b"Delivered-To: a@example.org\r\n" + mail(), "1"))
            back = drop(source, server.mail[0].content, "2")
            wait_until(lambda: "sorted before" in caplog.text, "the message to be recognised")
    assert ([each.recipients for each in server.mail], back.exists()) == ([["a@example.org"]], True)


def test_a_crash_before_the_original_is_removed_leaves_one_copy(open_pipeline):
    pipeline, site = open_pipeline(**APART)
    original = drop(site.directory / "In", mail(), "1")
    os.link(original, kept := site.directory / "kept")
    with listening(pipeline):
        wait_until_gone(original)
        kept.rename(original)
        wait_until_gone(original)
    assert len(site.mail()["INBOX"]) == 1


def test_mail_waits_in_the_source_while_the_destination_fails(open_pipeline, caplog):
    pipeline, site = open_pipeline(**APART)
    site.maildir.write_text("in the way")
    waiting = drop(site.directory / "In", mail(), "1")
    with listening(pipeline):
        wait_until(lambda: "deferred" in caplog.text, "the failure")
        assert waiting.exists()
        site.maildir.unlink()
        wait_until_gone(waiting)
    assert len(site.mail()["INBOX"]) == 1


def test_a_file_that_a_reader_renames_meanwhile_is_still_removed(open_pipeline, monkeypatch):
    pipeline, site = open_pipeline(**APART)
    source, real_sort = site.directory / "In", pipeline.sort
    path = drop(source, mail(), "1")

    def sort(*arguments):
        path.rename(source / "cur/1:2,")
        return real_sort(*arguments)

    monkeypatch.setattr(pipeline, "sort", sort)
    with listening(pipeline):
        wait_until(site.mail, "the delivery")
    assert (mail_in(source), len(site.mail()["INBOX"])) == ({}, 1)


def test_a_file_that_is_written_straight_into_new_is_taken_when_it_is_whole(open_pipeline):
    pipeline, site = open_pipeline(**APART)
    source, raw = site.directory / "In", mail(body="refund")
    Maildir(source).create(None)
    with listening(pipeline):
        with open(source / "new/1", "wb", buffering=0) as slow:
            slow.write(raw[:50])
            wait_until_gone(drop(source, mail(body="crash"), "2"))
            slow.write(raw[50:])
        wait_until_gone(source / "new/1")
    assert set(site.mail()) == {"Billing", "Bugs"}
    assert site.mail()["Billing"][0].endswith(raw)


def test_a_compressed_file_is_sorted_and_an_encrypted_one_is_left_whole(open_pipeline, caplog):
    pipeline, site = open_pipeline(**APART)
    source, raw, secret = site.directory / "In", mail(body="refund"), b"CRYPTED\x03\x07\x02..."
    encrypted = drop(source, secret, "1")
    with listening(pipeline):
        wait_until_gone(drop(source, gzip.compress(raw), "2"))
        wait_until(lambda: "encrypted by Dovecot" in caplog.text, "the reason")
    assert (list(site.mail()), encrypted.read_bytes()) == (["Billing"], secret)
    assert site.mail()["Billing"][0].endswith(raw)


def test_a_listener_can_be_added_without_a_restart(serve):
    daemon = serve()
    daemon.configure(listen=[*daemon.listen, "maildir:In"])
    daemon.wait_for_log("reloaded the configuration")
    wait_until_gone(drop(daemon.directory / "In", mail(body="refund"), "1"))
    assert list(daemon.mail()) == ["Billing"]


def test_status_tells_of_a_source_that_cannot_be_read(serve):
    daemon = serve(**APART)
    (daemon.directory / "In/new").rename(daemon.directory / "gone")
    wait_until(lambda: "cannot read the maildir" in run("status", "-c", daemon.config).stdout, "it")
    (daemon.directory / "gone").rename(daemon.directory / "In/new")
    wait_until_gone(drop(daemon.directory / "In", mail(), "1"))
