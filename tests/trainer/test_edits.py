"""What people do in `rules/learned/` outlives a retrain."""

import re
import shutil
from dataclasses import replace

import pytest

from kitcat_mail import Classifier, KitcatError
from kitcat_mail.config import Mailbox, Route
from kitcat_mail.rules import parse_rules
from kitcat_mail.trainer import history
from kitcat_mail.trainer.edits import compose
from kitcat_mail.trainer.history import History
from kitcat_mail.trainer.job import Job
from kitcat_mail.trainer.training import Status, retrain
from support.folders import learned_files, sorted_mail, write_mboxes
from support.mail import mail


@pytest.fixture
def job(tmp_path):
    job = Job((str(write_mboxes(tmp_path / "mail", sorted_mail())),), tmp_path / "rules")
    retrain(job)
    return job


@pytest.fixture
def billing(job):
    return job.rules / "learned/billing.rules"


@pytest.fixture
def retrain_on_more(tmp_path, job):
    sizes = iter(range(22, 100, 2))

    def again(**changes):
        write_mboxes(tmp_path / "mail", sorted_mail(next(sizes)))
        return retrain(replace(job, **changes))

    return again


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1, flags=re.M)
    assert count
    path.write_text(text)


def lines(path, start):
    return [line for line in path.read_text().splitlines() if line.startswith(start)]


def test_edits_and_routes_under_a_name_in_utf_7_follow_its_category(tmp_path):
    folders = sorted_mail()
    folders["B&APw-ro"] = folders.pop("billing")
    job = Job((str(write_mboxes(tmp_path / "mail", folders)),), tmp_path / "rules")
    (job.rules / "learned").mkdir(parents=True)
    (job.rules / "learned/B&APw-ro.rules").write_text('iban -> "B&APw-ro" +50\n')
    assert retrain(job).notes == ["your edits to learned/Büro.rules are kept"]
    assert Classifier.load(job.rules).classify(mail(body="iban")).categories == ["Büro"]
    mailbox = Mailbox(name="desk", routes={"B&APw-ro": Route(folder="Office")})
    assert mailbox.folder_of("Büro") == "Office"


def test_added_changed_and_deleted_lines_last_through_many_retrains(job, billing, retrain_on_more):
    (doomed,) = re.findall(r"^(\w+~?) -> billing \+", billing.read_text(), re.M)[:1]
    edit(billing, f"^{doomed} -> .*\n", "")
    edit(billing, r"^\* -> .*", "* -> billing -0.25")
    edit(billing, r"^set calibration.*", "set calibration score=3")
    edit(billing, r"\Z", "iban -> billing  # the bank's word")
    for _ in range(3):
        assert retrain_on_more().notes == ["your edits to learned/billing.rules are kept"]
        assert not lines(billing, f"{doomed} ->")
        assert len(lines(billing, f"# removed: {doomed} ->")) == 1
        assert lines(billing, "* ->") == ["* -> billing -0.25"]
        assert lines(billing, "set calibration") == ["set calibration score=3"]
        assert lines(billing, "iban") == ["iban -> billing  # the bank's word"]
    assert Classifier.load(job.rules).classify(mail("iban")).certain
    assert retrain(job).status is Status.UNCHANGED

    edit(billing, "^# removed.*\n", "")
    retrain_on_more()
    assert lines(billing, f"{doomed} ->")


def test_a_deleted_stem_stays_deleted_however_it_is_spelt():
    learned = parse_rules("refunded~ -> billing +1\ncard -> billing +1", "billing.rules")
    (text,) = compose([learned], {"billing.rules": ["# removed: refunds~ -> billing +2"]}).values()
    assert [rule.tests[0].term for rule in parse_rules(text.decode()).rules] == ["card"]


def test_deleting_the_comments_and_checksum_does_not_freeze_the_rules(billing, retrain_on_more):
    billing.write_text(re.sub(" *#.*", "", billing.read_text()) + "iban -> billing\n")
    retrain_on_more()
    assert billing.read_text().endswith("decide again.\niban -> billing\n")


def test_saving_with_other_line_ends_is_no_edit(job, billing, retrain_on_more):
    billing.write_bytes(b"\xef\xbb\xbf" + billing.read_bytes().replace(b"\n", b"\r\n"))
    shutil.rmtree(job.rules / ".history")
    assert retrain_on_more().notes == []


def test_a_persons_own_file_and_edits_to_a_vanished_category_stay(tmp_path, job, billing):
    (job.rules / "learned/legal.rules").write_text("subpoena -> legal\n")
    edit(billing, r"\Z", "iban -> billing\n")
    (tmp_path / "mail/billing.mbox").unlink()
    assert "billing.rules now holds only your edits" in retrain(job).notes[-1]
    files = learned_files(job.rules)
    assert files["legal.rules"] == "subpoena -> legal\n"
    assert files["billing.rules"] == "iban -> billing\n"


def test_a_file_written_afresh_is_kept_beside_the_learned_rules(billing, retrain_on_more):
    billing.write_text("iban -> billing\n")
    retrain_on_more()
    assert lines(billing, "iban") and lines(billing, "* ->") and not lines(billing, "# removed")


def test_an_old_edited_set_can_be_restored_and_retrained(
    job, billing, retrain_on_more, monkeypatch
):
    monkeypatch.setattr(history, "KEPT_NEWEST", 1)
    edit(billing, r"\Z", "iban -> billing\n")
    for _ in range(3):
        retrain_on_more(discard_edits=True)
    History(job.rules).roll_back(2)
    retrain_on_more()
    assert lines(billing, "iban")


def test_an_edited_set_that_a_retrain_reproduces_is_never_pruned(job, retrain_on_more, monkeypatch):
    monkeypatch.setattr(history, "KEPT_NEWEST", 1)
    (job.rules / "learned/legal.rules").write_text("subpoena -> legal\n")
    assert retrain(job).status is Status.UNCHANGED
    for _ in range(3):
        retrain_on_more(discard_edits=True)
    History(job.rules).roll_back(2)
    assert "legal.rules" in learned_files(job.rules)


def test_rules_that_came_without_a_history_can_be_edited_after_a_retrain(
    job, billing, retrain_on_more
):
    shutil.rmtree(job.rules / ".history")
    (job.rules / "learned/legal.rules").write_text("subpoena -> legal\n")
    retrain(job)
    edit(billing, r"\Z", "iban -> billing\n")
    retrain_on_more()
    assert lines(billing, "iban")


def test_a_deleted_file_comes_back_with_a_note(billing, retrain_on_more):
    billing.unlink()
    assert "billing.rules was deleted" in retrain_on_more().notes[0]


@pytest.mark.parametrize("cause", [r"billing.rules:1:\d: expected", "not in the history"])
def test_an_edit_that_cannot_be_carried_stops_the_retrain(job, billing, retrain_on_more, cause):
    if "history" in cause:
        shutil.rmtree(job.rules / ".history")
    edit(billing, r"\A", "iban -> billing\n" if "history" in cause else "half a rule -> x\n")
    edited = learned_files(job.rules)
    with pytest.raises(KitcatError, match=cause):
        retrain_on_more(force=True)
    assert learned_files(job.rules) == edited

    assert "with any edits" in retrain_on_more(discard_edits=True).notes[-1]
    assert billing.read_text().startswith("# billing")
    History(job.rules).roll_back()
    assert learned_files(job.rules) == edited


def test_a_rollback_says_where_the_edits_went(job, billing):
    edit(billing, r"\Z", "iban -> billing\n")
    _, notes = History(job.rules).roll_back()
    assert "set 2 holds them" in notes[0]
    assert not lines(billing, "iban")
    History(job.rules).roll_back(2)
    assert lines(billing, "iban")


def test_an_edit_saved_during_the_swap_is_archived(job, billing, retrain_on_more, monkeypatch):
    def edit_then_swap(rules, files, swap=history.replace_learned):
        monkeypatch.undo()
        edit(billing, r"\Z", "iban -> billing\n")
        return swap(rules, files)

    monkeypatch.setattr(history, "replace_learned", edit_then_swap)
    assert "only in set 3" in retrain_on_more().notes[0]
    History(job.rules).roll_back(3)
    assert lines(billing, "iban")
