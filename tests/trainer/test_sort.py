import json

import pytest

from kitcat_mail.store.maildir import Maildir
from kitcat_mail.trainer.corpus import read_corpus
from kitcat_mail.trainer.feedback import study
from kitcat_mail.trainer.job import Job
from support.cli import run
from support.daemon import mail_in
from support.folders import write, write_maildir, write_mboxes
from support.learning import deliver, drag, file_of
from support.mail import mail
from support.servers import free_port

REFUND = mail("Refund", headers={"Message-ID": "<refund@x>", "Date": "1 Mar 2024 10:00 +0000"})
REPLY = mail("Any news?", headers={"References": "<refund@x>", "Date": "2 Mar 2024 10:00 +0000"})
PARCEL, UNSURE = mail("Parcel"), mail("Hello")


@pytest.fixture
def root(tmp_path):
    write(tmp_path / "rules/all.rules", b"refund -> billing @ 0.9\nparcel -> shipping @ 0.9\n")
    # No relay listens there, so a forward would fail.
    config = f"""
deliver: maildir:Maildir
relay: smtp://127.0.0.1:{free_port()}
routes:
  billing: {{folder: Finance/Büro, forward: accounts@example.org, keep: false}}
"""
    write(tmp_path / "config.yaml", config.encode())
    root = write_maildir(tmp_path / "Maildir", {"INBOX": [REPLY, REFUND, UNSURE]})
    Maildir(root).add(None, PARCEL)
    return root


@pytest.fixture
def sort(tmp_path, root):
    return lambda *arguments, **options: run("sort", *arguments, cwd=tmp_path, **options)


def contents(root):
    return {folder: set(messages) for folder, messages in mail_in(root).items()}


def lessons(root):
    job = Job((str(root),), root.parent / "rules", state=root.parent / "var")
    return {each.subject: each.weight for each in study(read_corpus(job), job)}


def test_the_preview_changes_nothing_and_names_the_moves_that_apply_makes(root, sort):
    before = sorted(root.rglob("*"))
    assert "Would move 3 of 4 messages" in sort().stdout
    preview = json.loads(sort("--json").stdout)
    assert sorted(root.rglob("*")) == before

    assert json.loads(sort("--apply", "--json").stdout)["moves"] == preview["moves"]
    assert contents(root) == {
        "INBOX": {UNSURE},
        "Finance/Büro": {REFUND, REPLY},
        "shipping": {PARCEL},
    }
    assert file_of(root, REFUND).name.endswith(":2,S")
    assert file_of(root, PARCEL).parent.name == "new"
    assert "Would move 0 of 1 message" in sort().stdout


def test_undo_leaves_what_a_person_has_moved_since_and_teaches_nothing(root, sort):
    sort("--apply")
    assert lessons(root) == {}  # two had been read, but not where they are now
    drag(root, REFUND, "Finance/Büro", flags="RS")
    drag(root, REPLY, "Later")

    assert "Moved back 2 of 3 messages" in sort("--undo").stdout
    assert contents(root) == {"INBOX": {UNSURE, REFUND, PARCEL}, "Later": {REPLY}}
    assert lessons(root) == {"Any news?": 1}
    # Still unread, but not where the daemon would take it for new mail.
    assert file_of(root, PARCEL).match("cur/*:2,")
    assert "no sort" in sort("--undo", status=1).stderr


def test_each_undo_takes_back_one_sort(root, sort):
    write_maildir(root, {"Archive": [old := mail("Old parcel")]})
    sort("--apply")
    sort("--apply", "--folder", "archive")
    assert contents(root)["shipping"] == {PARCEL, old}

    sort("--undo")
    assert contents(root)["shipping"] == {PARCEL}
    sort("--undo")
    assert contents(root).keys() == {"INBOX", "Archive"}


def test_mail_that_a_person_took_back_stays(root, sort, tmp_path):
    deliver(root, tmp_path / "var", wanted := mail("Urgent parcel"), "shipping")
    drag(root, wanted, None)

    assert "1 put there by a person" in sort("--apply").stdout
    assert wanted in contents(root)["INBOX"]


def test_the_path_of_a_folder_sorts_it_into_its_neighbours(root, sort, tmp_path):
    write_maildir(root, {"Archive": [old := mail("Old parcel")]})
    env = {"XDG_STATE_HOME": str(tmp_path / "state")}

    sort(root / ".Archive", "--rules", "rules", "--apply", env=env)
    assert contents(root)["shipping"] == {old}
    sort(root, "--rules", "rules", "--undo", env=env)
    assert contents(root)["Archive"] == {old}


@pytest.mark.parametrize("named", ["", "Inbox"])
def test_a_directory_of_maildirs_keeps_its_layout(sort, tmp_path, named):
    Maildir(tmp_path / "Mail/Inbox").add(None, REFUND)
    sort(tmp_path / "Mail" / named, "--apply")

    assert file_of(tmp_path / "Mail", REFUND).parent == tmp_path / "Mail/Finance/Büro/new"
    assert sorted(path.name for path in (tmp_path / "Mail").iterdir()) == ["Finance", "Inbox"]


def test_what_cannot_be_sorted_is_named(sort, tmp_path):
    mboxes = write_mboxes(tmp_path / "export", {"Inbox": [PARCEL]})

    assert "is not a maildir" in sort(mboxes, status=1).stderr
    assert "no folder 'Archive'" in sort("--folder", "Archive", status=1).stderr
