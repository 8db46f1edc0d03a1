import shutil

import pytest

from kitcat_mail.errors import KitcatError
from kitcat_mail.store.imap.mover import Mover
from support.mail import mail


@pytest.fixture
def new_mover(account, tmp_path):
    return lambda: Mover(account, tmp_path / "note")


def plan(mover, target, chosen=slice(None)):
    inbox = mover.account.inbox()
    return mover.plan(inbox, inbox.entries()[chosen], target)


def cut_short(mover, tap, step, obeyed, chosen=slice(None)):
    tap.break_at(f"UID {step}", obeyed=obeyed)
    with pytest.raises(KitcatError, match="lost the connection"):
        mover.carry_out(plan(mover, "Billing", chosen))


@pytest.mark.parametrize("server", ["stock", "without MOVE"])
def test_a_move_keeps_flags_and_expunges_nothing_else(owner, new_mover):
    owner.add("INBOX", mail("unread"))
    owner.add("INBOX", mail("somebody else's"), flags=[r"\Deleted"])
    owner.add("INBOX", mail("flagged"), flags=[r"\Flagged"])
    mover = new_mover()
    mover.carry_out(plan(mover, "Billing"))
    assert owner.flags("Billing") == {"unread": set(), "flagged": {rb"\Flagged"}}
    assert owner.flags("INBOX") == {"somebody else's": {rb"\Deleted"}}


@pytest.mark.parametrize("server", ["bare"])
def test_without_uidplus_the_original_is_only_marked(owner, new_mover, tap):
    owner.add("INBOX", mail("ours"))
    mover = new_mover()
    mover.carry_out(plan(mover, "Billing"))
    assert owner.flags("Billing") == {"ours": set()}
    assert owner.flags("INBOX") == {"ours": {rb"\Deleted"}}
    assert not tap.count("EXPUNGE|CLOSE")


@pytest.mark.parametrize(
    ("server", "name", "path"),
    [
        ("stock", 'Geld/"Entwürfe" 請求', 'Geld/"Entwürfe" 請求'),
        ("stock", "comp.graphics", "comp/graphics"),
        ("stock", "Acme Inc.", "Acme Inc"),
        ("stock", "a..b", "a/b"),
        ("stock", "NIL", "NIL"),
        ("stock", "007", "007"),
        ("stock", "R&D \\ 100%", "R&D \\ 100%"),
        ("prefixed", "Acme Inc.", "INBOX.Acme Inc"),
        ("prefixed", ".NET", "INBOX.NET"),
        ("prefixed", "Geld/Entwürfe", "INBOX.Geld.Entwürfe"),
        ("prefixed", "comp.graphics", "INBOX.comp.graphics"),
    ],
)
def test_a_missing_folder_is_made_and_subscribed_once(owner, new_mover, name, path):
    for subject in "a", "b":
        owner.add("INBOX", mail(subject))
        mover = new_mover()
        mover.carry_out(plan(mover, name))
    assert owner.subjects() == {path: ["a", "b"]}
    with owner.client() as client:
        assert path in [name for _, _, name in client.list_sub_folders()]


def test_a_folder_that_cannot_be_subscribed_is_used_all_the_same(owner, new_mover, tap):
    owner.add("INBOX", mail("a"))
    tap.edit_response = lambda data: data.replace(b"OK Subscribe", b"NO Subscribe")
    mover = new_mover()
    mover.carry_out(plan(mover, "Billing"))
    assert owner.subjects() == {"Billing": ["a"]}


@pytest.mark.parametrize("server", ["shared at the top"])
def test_mail_never_goes_to_a_shared_folder_of_the_same_name(owner, new_mover):
    owner.add("Billing", mail("everybody's"))
    owner.add("INBOX", mail("private"))
    mover = new_mover()
    mover.carry_out(plan(mover, "Billing"))
    assert owner.subjects() == {"Billing": ["everybody's"], "INBOX.Billing": ["private"]}
    assert [folder.path for folder in mover.account.folders()] == [b"INBOX", b"INBOX.Billing"]


def test_a_folder_is_found_in_another_letter_case_and_made_again_if_deleted(owner, new_mover):
    owner.add("Billing")
    owner.add("INBOX", mail("a"), mail("b"))
    mover = new_mover()
    mover.carry_out(plan(mover, "billing", slice(1)))
    assert owner.subjects() == {"Billing": ["a"], "INBOX": ["b"]}
    with owner.client() as client:
        client.rename_folder("Billing", "Old")
    mover.carry_out(plan(mover, "billing"))
    assert owner.subjects() == {"Old": ["a"], "billing": ["b"]}


def test_mail_is_not_moved_to_where_it_is(owner, new_mover):
    owner.add("INBOX", mail())
    assert plan(new_mover(), "Inbox") is None


def test_uids_from_before_a_renumbering_move_nothing(owner, account, new_mover):
    owner.add("INBOX", mail("stays"))
    mover, inbox = new_mover(), account.inbox()
    entries, move = inbox.entries(), plan(mover, "Billing")
    account.close()
    owner.renumber()
    with pytest.raises(KitcatError, match="renumbered"):
        mover.carry_out(move)
    with pytest.raises(KitcatError, match="renumbered"):
        mover.plan(inbox, entries, "Billing")
    assert owner.subjects() == {"INBOX": ["stays"]}


@pytest.mark.parametrize("obeyed", [False, True])
@pytest.mark.parametrize(
    ("server", "step"),
    [("stock", "MOVE"), *(("without MOVE", step) for step in ("COPY", "STORE", "EXPUNGE"))],
)
def test_a_move_cut_short_at_any_step_leaves_one_of_each(owner, new_mover, tap, step, obeyed):
    twin = mail("twin")
    owner.add("Billing", twin)
    owner.add("INBOX", twin, mail("single"), twin, twin)
    cut_short(new_mover(), tap, step, obeyed, slice(3))
    new_mover().recover()
    if obeyed or step in ("STORE", "EXPUNGE"):
        assert owner.subjects() == {"Billing": ["single", *["twin"] * 3], "INBOX": ["twin"]}
    else:
        assert owner.subjects() == {"Billing": ["twin"], "INBOX": ["single", *["twin"] * 3]}


def rebuild(owner, folders):
    for validity, folder in enumerate(folders, 7):
        owner.rebuild(folder, validity)


REBUILT = [["INBOX"], ["Billing"], ["INBOX", "Billing"]]


@pytest.mark.parametrize("server", ["without MOVE"])
@pytest.mark.parametrize("folders", REBUILT, ids=" and ".join)
@pytest.mark.parametrize("step", ["COPY", "STORE"])
def test_a_move_cut_short_is_finished_after_a_renumbering(owner, new_mover, tap, step, folders):
    twin = mail("twin")
    owner.add("INBOX", twin, mail("single"), twin, mail("other"))
    cut_short(new_mover(), tap, step, obeyed=True, chosen=slice(1, 3))
    rebuild(owner, folders)
    new_mover().recover()
    assert owner.subjects() == {"Billing": ["single", "twin"], "INBOX": ["other", "twin"]}
    assert owner.flags("INBOX") == {"other": set(), "twin": set()}


@pytest.mark.parametrize("server", ["without MOVE"])
@pytest.mark.parametrize("folders", REBUILT, ids=" and ".join)
@pytest.mark.parametrize(("step", "obeyed"), [("COPY", False), ("EXPUNGE", True)])
def test_the_same_headers_and_size_do_not_pass_for_a_copy_after_a_renumbering(
    owner, new_mover, tap, step, obeyed, folders
):
    first = mail("Meter", "Reading: 1")
    second, third = (first.replace(b"Reading: 1", b"Reading: %d" % n) for n in (2, 3))
    owner.add("Billing", first)
    owner.add("INBOX", second, third)
    cut_short(new_mover(), tap, step, obeyed, slice(1))
    before = owner.dovecot.mail(owner.user)
    rebuild(owner, folders)
    new_mover().recover()
    assert owner.dovecot.mail(owner.user) == before


@pytest.mark.parametrize("server", ["without MOVE"])
def test_a_message_is_not_its_own_copy_in_a_folder_with_two_names(owner, new_mover, tap):
    owner.add("INBOX", raw := mail("precious"))
    (owner.dovecot.maildir(owner.user) / ".Billing").symlink_to(".")
    cut_short(new_mover(), tap, "COPY", obeyed=False)
    owner.renumber()
    new_mover().recover()
    assert owner.dovecot.mail(owner.user)["INBOX"] == [raw]


@pytest.mark.parametrize("server", ["without MOVE"])
def test_an_original_stays_if_its_copy_has_been_deleted_since(owner, new_mover, tap):
    owner.add("INBOX", mail("precious"))
    cut_short(new_mover(), tap, "COPY", obeyed=True)
    with owner.client() as client:
        client.select_folder("Billing")
        client.delete_messages([1])
    new_mover().recover()
    assert owner.flags("INBOX") == {"precious": set()}


@pytest.mark.parametrize("server", ["stock", "without MOVE"])
def test_undo_takes_back_only_what_was_moved_and_is_still_there(owner, new_mover):
    owner.add("Billing", mail("earlier"))
    owner.add("INBOX", mail("moved"), mail("deleted since"))
    mover = new_mover()
    move = plan(mover, "Billing")
    assert mover.undo(move) == 0
    mover.carry_out(move)
    owner.add("Billing", mail("later"))
    with owner.client() as client:
        client.select_folder("Billing")
        client.delete_messages(client.search(["SUBJECT", "deleted since"]))
        client.expunge()

    assert new_mover().undo(move) == 1
    assert owner.subjects() == {"Billing": ["earlier", "later"], "INBOX": ["moved"]}
    assert new_mover().undo(move) == 0


@pytest.mark.parametrize("server", ["without MOVE"])
def test_a_target_that_became_a_name_for_the_origin_holds_no_copy(owner, new_mover, tap):
    owner.add("INBOX", raw := mail("precious"))
    cut_short(new_mover(), tap, "COPY", obeyed=False)
    target = owner.dovecot.maildir(owner.user) / ".Billing"
    shutil.rmtree(target)
    target.symlink_to(".")
    new_mover().recover()
    assert owner.dovecot.mail(owner.user).get("INBOX") == [raw]
