import pytest

from kitcat_mail.store.files import MaildirFolder
from kitcat_mail.store.maildir import Maildir
from kitcat_mail.store.maildir_mover import Move, Mover
from support.folders import write
from support.mail import mail


def files(root):
    return [str(path.relative_to(root)) for path in root.glob("*/*/*")]


def sort_inbox(root, target="Billing"):
    inbox, mover = MaildirFolder("INBOX", None, root / "INBOX"), Mover(root)
    move = mover.plan(inbox, inbox.entries(), target)
    mover.carry_out(move)
    return move


@pytest.mark.parametrize(("name", "back"), [("1.host", "1.host:2,"), ("1.host:2,F", "1.host:2,F")])
def test_undo_keeps_the_flags_of_unread_mail(tmp_path, name, back):
    write(tmp_path / "INBOX/new" / name, mail())
    assert Mover(tmp_path).undo(sort_inbox(tmp_path)) == 1
    assert files(tmp_path) == [f"INBOX/cur/{back}"]


def test_the_uid_that_mbsync_gave_a_file_does_not_follow_it_to_another_folder(tmp_path):
    write(tmp_path / "INBOX/cur/1.host,U=12:2,S", mail())
    move = sort_inbox(tmp_path)
    assert files(tmp_path) == ["Billing/cur/1.host:2,S"]

    (tmp_path / "Billing/cur/1.host:2,S").rename(tmp_path / "Billing/cur/1.host,U=3:2,S")
    assert Mover(tmp_path).undo(move) == 1
    assert files(tmp_path) == ["INBOX/cur/1.host:2,S"]


def test_a_folder_that_mbsync_nests_with_a_dot_is_not_made_again(tmp_path):
    write(tmp_path / "INBOX/cur/1.host:2,S", mail())
    for part in ("cur", "new", "tmp"):
        (tmp_path / "Work/.Bills" / part).mkdir(parents=True)
    sort_inbox(tmp_path, "Work/Bills")
    assert (tmp_path / "Work/.Bills/cur/1.host:2,S").exists()


def test_a_stored_move_whose_names_have_uids_can_be_undone(tmp_path):
    write(tmp_path / "Billing/cur/1.host,U=12:2,S", mail())
    move = Move(bytes(tmp_path / "INBOX"), bytes(tmp_path / "Billing"), [b"1.host,U=12"])
    assert Mover(tmp_path).undo(move) == 1
    assert files(tmp_path) == ["INBOX/cur/1.host:2,S"]


@pytest.mark.parametrize("stored", ["B&APw-ro/R&-D", "B&APw-ro/.R&-D", "Bu\u0308ro/R&D"])
def test_a_folder_is_found_however_its_name_is_stored(tmp_path, stored):
    write(tmp_path / "INBOX/cur/1.host:2,S", mail())
    (tmp_path / stored / "cur").mkdir(parents=True)
    sort_inbox(tmp_path, "Büro/R&D")
    assert (tmp_path / stored / "cur/1.host:2,S").exists()
    assert Maildir(tmp_path).path("Büro/R&D") == tmp_path / stored
