import bz2
import gzip
import lzma
import os

import pytest

from kitcat_mail.errors import KitcatError
from kitcat_mail.message import parse
from kitcat_mail.rules import check_category
from kitcat_mail.store import packed
from kitcat_mail.store.roles import Role, role_of
from kitcat_mail.store.sources import open_source, read_messages
from support.folders import mbox, write, write_files, write_maildir, write_mboxes
from support.mail import mail

A, B, C = (mail(subject) for subject in "abc")


def subjects(path):
    return {
        folder.name: sorted(parse(raw).subject for _, raw in folder.read(folder.entries()))
        for folder in open_source(path).folders()
    }


def test_maildir_plus_plus(tmp_path):
    write_maildir(tmp_path, {"INBOX": [A], "Entw&APw-rfe": [], "Money/Bills": [B]})
    write(tmp_path / ".Money.Bills/new/1.host", C)
    write(tmp_path / ".Money.Bills/cur/2.host:2,ST", A)
    write(tmp_path / ".Money.Bills/tmp/3.host", A)
    write(tmp_path / "dovecot-uidlist", b"3 V1 N2\n")
    expected = {"INBOX": ["a"], "Entwürfe": [], "Money/Bills": ["b", "c"]}
    assert subjects(tmp_path) == subjects(f"maildir:{tmp_path}") == expected


def test_directory_of_maildirs(tmp_path):
    write(tmp_path / "Money/cur/1:2,S", A)
    write(tmp_path / "Money/Bills/new/2", B)
    write(tmp_path / "new/cur/3", C)
    assert subjects(tmp_path) == {"Money": ["a"], "Money/Bills": ["b"], "new": ["c"]}


def test_thunderbird_profile(tmp_path):
    write(tmp_path / "Money", b"")
    write(tmp_path / "Money.msf", b"// <!-- <mdb:mork:z v='1.4'/> -->")
    write(tmp_path / "Money.sbd/Bills v1.2", mbox([A, B], b"From - Tue Nov 14 22:13:20 2023"))
    write(tmp_path / "msgFilterRules.dat", b'version="9"\n')
    assert subjects(tmp_path) == {"Money": [], "Money/Bills v1.2": ["a", "b"]}


def test_apple_mail_exported_and_in_place(tmp_path):
    write(tmp_path / "Cafe\u0301.mbox/mbox", mbox([A]))
    write(tmp_path / "Cafe\u0301.mbox/table_of_contents", b"\x00\x0d\xbb\xa0")
    emlx = b"%d    \n%b<?xml version='1.0'?><plist/>" % (len(B), B)
    stored = write(tmp_path / "Work.mbox/0A1B/Data/1/Messages/7.emlx", emlx)
    write(tmp_path / "Work.mbox/0A1B/Data/1/Attachments/7/2/notes.txt", b"not a message")
    assert subjects(tmp_path) == {"Café": ["a"], "Work": ["b"]}
    assert list(read_messages(stored)) == [B]


def test_loose_files_among_things_that_are_not_mail(tmp_path):
    write_files(tmp_path, {"Money/Bills": [A]}, ".EML")
    write(tmp_path / "Money/Bills/17", b"From a@b Tue Nov 14 22:13:20 2023\n" + B)
    for clutter in ("Money/Bills/.DS_Store", "Money/Bills/._0.EML", "Photos/cat.png", ".git/x.eml"):
        write(tmp_path / clutter, b"\x89PNG")
    (tmp_path / "lost+found").mkdir(0o700)
    (tmp_path / "Money/loop").symlink_to(tmp_path)
    assert subjects(tmp_path) == {"Money/Bills": ["a", "b"], "Photos": []}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_file_is_all_body_unless_it_has_mail_headers(tmp_path, encoding):
    note = write(tmp_path / "1.txt", "Problem: no power\r\n\r\nin the café".encode(encoding))
    letter = write(tmp_path / "2.txt", "\r\nSubject: power\r\n\r\nnone".encode(encoding))
    (note,), (letter,) = map(read_messages, (note, letter))
    assert " ".join(parse(note).text.split()) == "Problem: no power in the café"
    assert parse(letter).subject == "power"


def test_an_mbox_may_be_named_txt_as_in_a_list_archive(tmp_path):
    write(tmp_path / "Announce.txt", mbox([A, B]))
    write(tmp_path / "Saved/letter.txt", mbox([C]))
    assert subjects(tmp_path) == {"Announce": ["a", "b"], "Saved": ["c"]}


def test_a_maildir_folder_may_hold_another_as_python_nests_them(tmp_path):
    write_maildir(tmp_path, {"Money": [A]})
    write(tmp_path / ".Money/.Bills/new/1", B)
    assert subjects(tmp_path) == {"INBOX": [], "Money": ["a"], "Money/Bills": ["b"]}


def test_one_folder_given_as_a_source_keeps_its_name(tmp_path):
    write_files(tmp_path, {"Bills": [A]})
    write(tmp_path / "Work.mbox/mbox", mbox([B]))
    assert subjects(tmp_path / "Bills") == {"Bills": ["a"]}
    assert subjects(tmp_path / "Work.mbox") == {"Work": ["b"]}


def topics(path):
    return [folder.name for folder in open_source(path).folders() if folder.role is None]


def test_accounts_below_the_source_have_their_own_inbox_sent_and_trash(tmp_path):
    write_maildir(tmp_path / "Maildir", {"INBOX": [A], "Sent": [B], "Bills": [C]})
    write_mboxes(tmp_path / "ImapMail/example.org", {"INBOX": [A], "Trash": [B], "Work": [C]})
    write(tmp_path / "README.txt", b"A backup.")
    assert topics(tmp_path) == ["ImapMail/example.org/Work", "Maildir/Bills"]


def test_folders_are_known_in_the_spelling_that_mbsync_and_offlineimap_keep(tmp_path):
    for name in ("Gel&APY-schte Elemente", "Entw&APw-rfe", "B&APw-ro"):
        write(tmp_path / name / "cur/1:2,S", A)
    assert topics(tmp_path) == ["Büro"]


@pytest.mark.parametrize("directory", ["Sales&Ops-2024", "Sales&-Ops-2024", ".Sales&-Ops-2024"])
def test_a_name_that_only_looks_like_utf_7_is_kept(tmp_path, directory):
    write(tmp_path / directory / "cur/1:2,S", A)
    assert list(map(check_category, topics(tmp_path))) == ["Sales&Ops-2024"]


def test_inbox_and_sent_are_known_where_readpst_names_every_file_mbox(tmp_path):
    for name in ("Inbox", "Sent Items", "Inbox/Taxes"):
        write(tmp_path / "Outlook" / name / "mbox", mbox([A]))
    assert topics(tmp_path) == ["Outlook/Inbox/Taxes/mbox"]


def test_an_account_holds_no_other(tmp_path):
    write_mboxes(tmp_path, {"Inbox": [A], "Plans/Inbox": [B], "Plans/Drafts": [C]})
    assert topics(tmp_path) == ["Plans/Drafts", "Plans/Inbox"]


def test_takeout_has_a_folder_for_each_label(tmp_path):
    labels = {
        "a": 'Inbox,Important,"Bills, old",Category Updates',
        "b": '=?UTF-8?Q?B=C3=BCro/Miete?=,\r\n "Bills, old",Unread',
        "c": 'Trash,"Bills, old"',
    }
    messages = [mail(key, headers={"X-Gmail-Labels": value}) for key, value in labels.items()]
    path = write(tmp_path / "All.mbox", mbox(messages, b"From 17@xxx Tue Nov 14 22:13:20 2023"))
    assert topics(tmp_path) == ["Bills, old", "Büro/Miete"]
    assert [entry.seen for entry in open_source(path).folders()[0].entries()] == [True, False]
    assert subjects(path)["Bills, old"] == ["a", "b"]


@pytest.mark.parametrize("label", ["Ungelesen", "Non lus", "No leídos"])
def test_takeout_marks_unread_mail_in_the_language_of_the_account(tmp_path, label):
    labelled = mail(headers={"X-Gmail-Labels": f"Bills,{label}"})
    path = write(tmp_path / "All.mbox", mbox([labelled]))
    assert topics(path) == ["Bills"]
    assert [entry.seen for entry in open_source(path).folders()[0].entries()] == [False]


def test_old_gmail_labels_do_not_outrank_the_folders_that_mail_is_in_now(tmp_path):
    labelled = mail("a", headers={"X-Gmail-Labels": "Old"})
    write_mboxes(tmp_path, {"Bills": [labelled], "Work": [B]})
    assert subjects(tmp_path) == {"Bills": ["a"], "Work": ["b"]}


def test_maildir_mail_is_followed_when_a_client_flags_it_and_skipped_when_it_leaves(tmp_path):
    flagged, removed = write(tmp_path / "new/1", A), write(tmp_path / "cur/2:2,", B)
    (folder,) = open_source(tmp_path).folders()
    entries = folder.entries()
    flagged.rename(tmp_path / "cur/1:2,RS")
    removed.unlink()
    assert [raw for _, raw in folder.read(entries)] == [A]
    assert [(e.key, e.seen, e.answered) for e in folder.entries()] == [(entries[0].key, True, True)]


def test_maildir_mail_is_followed_while_a_client_goes_on_flagging(tmp_path):
    files = [write(tmp_path / f"cur/{number}:2,", raw) for number, raw in enumerate([A, B, C])]
    (folder,) = open_source(tmp_path).folders()
    reading = folder.read(folder.entries())
    for file, raw in zip(files, [A, B, C], strict=True):
        file.rename(f"{file}S")
        assert next(reading)[1] == raw


def test_cur_or_new_alone_is_read_as_in_its_maildir(tmp_path):
    write(tmp_path / "cur/1:2,S", gzip.compress(A))
    write(tmp_path / "cur/2:2,ST", B)
    write(tmp_path / "new/3", C)
    assert [list(read_messages(tmp_path / part)) for part in ("cur", "new")] == [[A], [C]]


def test_an_outlook_message_is_not_taken_for_text(tmp_path):
    with pytest.raises(KitcatError, match=r"a\.msg .* as \.eml"):
        list(read_messages(write(tmp_path / "a.msg", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0")))
    assert list(read_messages(write(tmp_path / "b.msg", B))) == [B]


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_files_lie_among_plain_ones(tmp_path, module):
    file = write(tmp_path / "cur/1:2,S", module.compress(A))
    write(tmp_path / "cur/2:2,S", B)
    assert list(read_messages(tmp_path)) == [A, B]
    assert list(read_messages(file)) == [A]


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_damaged_or_huge_compressed_file_is_named(tmp_path, module, monkeypatch):
    whole = module.compress(A)
    for damaged in whole[:-20], whole[:12] + bytes(len(whole)):
        write(tmp_path / "new/17", damaged)
        with pytest.raises(KitcatError, match="new/17 is compressed, and cannot be unpacked"):
            subjects(tmp_path)
    write(tmp_path / "new/17", whole)
    monkeypatch.setattr(packed, "MAX_UNPACKED", len(A) - 1)
    with pytest.raises(KitcatError, match="new/17 unpacks to over"):
        subjects(tmp_path)


def test_what_is_not_a_source_says_so(tmp_path):
    with pytest.raises(KitcatError, match="no such file"):
        open_source(tmp_path / "missing")
    with pytest.raises(KitcatError, match="give the directory"):
        subjects(write(tmp_path / "one.eml", A))
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(KitcatError, match="not an mbox file"):
        subjects(tmp_path / "pipe")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("Bills.mbox", b"PK\x03\x04", r"Bills\.mbox is not an mbox"),
        ("Bills", mbox([A]).replace(b"\n", b"\r"), "CR alone"),
        ("Bills.mbox.gz", b"\x1f\x8b", "unpack it"),
    ],
    ids=["other", "old Mac", "packed"],
)
@pytest.mark.parametrize("read", [subjects, lambda path: list(read_messages(path))])
def test_mail_that_cannot_be_read_is_not_taken_for_a_message(tmp_path, name, content, cause, read):
    with pytest.raises(KitcatError, match=cause):
        read(write(tmp_path / name, content))


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("inbox", Role.INBOX),
        ("INBOX/Sent Items", Role.SENT),
        ("deleted_items", Role.TRASH),
        ("Trash/Taxes", Role.TRASH),
        ("[Gmail]/Starred", Role.FLAGGED),
        ("[Gmail].All Mail", Role.ALL),
        ("INBOX.Sent", Role.SENT),
        ("[Imap]/Trash", Role.TRASH),
        ("Sent-1", Role.SENT),
        ("spam.research", None),
        ("Archive/2024", Role.ARCHIVE),
        ("Archive/Taxes", None),
        ("Inbox/Taxes", None),
        ("Contracts/Drafts", None),
    ],
)
def test_roles(name, role):
    assert role_of(name) is role
