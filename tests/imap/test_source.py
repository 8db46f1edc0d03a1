from contextlib import closing
from datetime import UTC, datetime

import pytest

from kitcat_mail.errors import KitcatError
from kitcat_mail.message import parse
from kitcat_mail.store.imap.names import Names
from kitcat_mail.store.imap.source import open_account
from kitcat_mail.store.roles import Role
from support.dovecot import Dovecot
from support.imap import Owner
from support.mail import mail


def roles(account):
    return {folder.name: folder.role for folder in account.folders()}


def subjects(folder, entries=None):
    return [parse(raw).subject for _, raw in folder.read(entries or folder.entries())]


@pytest.mark.parametrize(
    ("server", "path"),
    [("stock", "Geld/Entwürfe & 請求"), ("prefixed", "INBOX.Geld.Entwürfe & 請求")],
)
def test_names_are_the_same_whatever_the_separator_and_prefix(owner, account, path):
    owner.add(path, mail("Rechnung"))
    owner.add(path.split("Geld")[0] + "2024")
    assert roles(account) == {"INBOX": Role.INBOX, "2024": None, "Geld/Entwürfe & 請求": None}
    assert subjects(account.folders()[-1]) == ["Rechnung"]


def test_special_uses_are_recognised_under_any_name():
    uses = {"Kosz": "Trash", "Wysłane": "Sent", "Wszystkie": "All"}
    boxes = "".join(f"mailbox {n} {{\nspecial_use = \\{use}\n}}\n" for n, use in uses.items())
    with Dovecot(settings=f"namespace inbox {{\n{boxes}}}") as dovecot:
        owner = Owner(dovecot)
        for name in *uses, "Kosz/Stare", "Junk", "Faktury":
            owner.add(name)
        with closing(open_account(owner.url())) as account:
            assert roles(account) == {
                "INBOX": Role.INBOX,
                "Faktury": None,
                "Junk": Role.JUNK,
                "Kosz": Role.TRASH,
                "Kosz/Stare": Role.TRASH,
                "Wszystkie": Role.ALL,
                "Wysłane": Role.SENT,
            }


def test_the_declared_trash_comes_before_one_that_only_has_the_name():
    left_behind, declared = ((), b"/", b"Deleted Items"), ((rb"\Trash",), b"/", b"Kosz")
    for listings, trash in (([left_behind, declared], "Kosz"), ([left_behind], "Deleted Items")):
        assert Names(listings, (b"", "/"), []).trash == trash


def test_views_of_gmail_and_folders_of_other_people_are_no_topics():
    listings = [
        ((rb"\Noselect",), b"/", b"[Gmail]"),
        ((rb"\All",), b"/", b"[Gmail]/Alle Nachrichten"),
        ((rb"\Important",), b"/", b"[Gmail]/Wichtig"),
        ((), b"/", b"Other Users/ann/Bills"),
        ((), b"/", b"R&D"),
        ((), None, "Büro".encode()),
    ]
    names = Names(listings, (b"", "/"), [(b"Other Users/", "/")])
    assert {folder.name: folder.role for folder in names.folders} == {
        "Büro": None,
        "R&D": None,
        "[Gmail]/Alle Nachrichten": Role.ALL,
        "[Gmail]/Wichtig": Role.FLAGGED,
    }


def test_a_folder_listed_in_utf8_is_asked_for_in_the_same_bytes(owner, account, tap):
    owner.add("Buro")
    tap.edit_response = lambda data: data.replace(b" Buro", ' "Büro"'.encode())
    with pytest.raises(KitcatError, match="cannot open the folder 'Büro'"):
        account.folders()[1].entries()
    assert tap.commands[-1] == 'EXAMINE "Büro"'


def test_the_folder_in_the_url_is_the_unsorted_one(owner):
    owner.add("Support")
    owner.add("Billing")
    with closing(open_account(owner.url("support"))) as account:
        assert roles(account) == {"INBOX": Role.INBOX, "Billing": None, "Support": Role.INBOX}


def test_entries_carry_flags_and_dates_and_leave_out_deleted_mail(owner, account):
    date = datetime(2020, 2, 3, 4, 5, 6, tzinfo=UTC)
    owner.add("INBOX", mail("new"), date=date)
    owner.add("INBOX", mail("gone"), flags=[r"\Deleted"])
    owner.add("INBOX", mail("done"), flags=[r"\Seen", r"\Answered", "2024"])
    new, done = account.inbox().entries()
    assert (new.seen, new.answered, new.arrived) == (False, False, date.timestamp())
    assert (done.seen, done.answered) == (True, True)


def test_reading_changes_nothing(owner, account, tap):
    owner.add("INBOX", raw := mail("unread"))
    inbox = account.inbox()
    assert [content for _, content in inbox.read(inbox.entries())] == [raw]
    assert owner.flags("INBOX") == {"unread": set()}
    assert tap.count("^EXAMINE") and not tap.count("SELECT|STORE|EXPUNGE|CLOSE")


def test_round_trips_grow_by_the_batch(owner, account, tap):
    owner.add("INBOX", *[mail(f"number {n}") for n in range(1100)])
    assert len(set(subjects(account.inbox()))) == 1100
    assert tap.count("BODY") == 3 and len(tap.commands) < 15


def test_the_version_changes_with_mail_and_flags_alone(owner, account):
    owner.add("INBOX", mail())
    inbox = account.inbox()
    versions = [inbox.version(), inbox.version()]
    with owner.client() as client:
        client.select_folder("INBOX")
        client.add_flags([1], [r"\Answered"])
    versions.append(inbox.version())
    owner.add("INBOX", mail())
    versions.append(inbox.version())
    assert versions[0] == versions[1] and len(set(versions)) == 3


def test_the_version_of_the_folder_that_was_read_last_is_fresh(owner, account):
    owner.add("INBOX", mail())
    inbox = account.inbox()
    before = inbox.version()
    inbox.entries()
    owner.add("INBOX", mail())
    assert account.inbox().version() != before


@pytest.mark.parametrize("server", ["bare"])
def test_without_condstore_there_is_no_version(account):
    assert account.inbox().version() is None


def test_mail_that_has_gone_is_left_out_and_its_key_is_never_reused(owner, account):
    owner.add("Box", mail("first"), mail("second"))
    box = account.folders()[1]
    entries = box.entries()
    owner.move("first", "Box", "INBOX")
    assert subjects(box, entries) == ["second"]

    account.close()
    with owner.client() as client:
        client.delete_folder("Box")
    owner.add("Box", mail("third"), mail("fourth"))
    assert subjects(box, entries) == []
    assert not {entry.key for entry in entries} & {entry.key for entry in box.entries()}


def test_news_of_another_message_is_not_taken_for_ours(owner, account, tap):
    owner.add("INBOX", mail("gone"), mail("kept"), mail("other"))
    owner.add("Box")
    owner.move("gone", "INBOX", "Box")
    news = b"* 2 FETCH (FLAGS (\\Deleted))\r\n"  # the second message, whose UID is 3
    tap.edit_response = lambda data: data.replace(b"* 2 FETCH (UID", news + b"* 2 FETCH (UID")
    assert "kept" in subjects(account.inbox())


def test_reading_carries_on_after_a_dropped_connection(owner, account, tap, monkeypatch):
    monkeypatch.setattr("kitcat_mail.store.imap.parts.BATCH", 2)
    owner.add("INBOX", *map(mail, "abcde"))
    tap.break_at("UID FETCH 3:4", obeyed=False)
    assert subjects(account.inbox()) == list("abcde")
    assert tap.broke.is_set() and tap.count("UID FETCH 1:2") == 1


def test_one_unreadable_message_is_passed_over_but_many_are_an_error(owner, account, caplog):
    owner.add("INBOX", *[mail(f"number {n}") for n in range(12)])
    files = [owner.file_of(f"number {n}") for n in range(12)]
    files[5].chmod(0)
    assert len(subjects(account.inbox())) == 11
    assert "passing over the message with UID 6" in caplog.text
    for file in files:
        file.chmod(0)
    with pytest.raises(KitcatError, match="FETCH failed"):
        subjects(account.inbox())
