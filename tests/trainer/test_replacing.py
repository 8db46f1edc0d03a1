"""The gates, the history, and trainers that meet or die."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from kitcat_mail import Classifier, KitcatError
from kitcat_mail.learn.options import Options
from kitcat_mail.trainer import history, learned
from kitcat_mail.trainer.history import History, Record
from kitcat_mail.trainer.job import Job
from kitcat_mail.trainer.learned import read_set
from kitcat_mail.trainer.training import Status, retrain
from support.cli import COMMAND, run
from support.folders import learned_files, sorted_mail, write, write_mboxes


@pytest.fixture
def job(tmp_path):
    """A job that has been run once."""
    job = Job((str(write_mboxes(tmp_path / "mail", sorted_mail(30))),), tmp_path / "rules")
    assert retrain(job).status is Status.INSTALLED
    return job


def jumbled(folders):
    messages = [raw for messages in folders.values() for raw in messages]
    random.Random(1).shuffle(messages)
    return {name: messages[number :: len(folders)] for number, name in enumerate(folders)}


def install(rules, *names):
    with (archive := History(rules)).locked():
        files = {f"{name}.rules": f"{name} -> {name}\n".encode() for name in names}
        return archive.install(files, Record(), read_set(rules / "learned"))[0]


def test_the_daemons_own_few_folders_do_not_replace_what_was_learned_elsewhere(tmp_path):
    write_mboxes(tmp_path / "archive", sorted_mail(30))
    write_mboxes(tmp_path / "Maildir", sorted_mail(3, start=100))
    (config := tmp_path / "config.yaml").write_text("deliver: maildir:Maildir\n")
    run("train", "archive", cwd=tmp_path)
    before = learned_files(tmp_path / "rules")

    refusal = run("train", cwd=tmp_path, status=1)
    assert f"learned from {tmp_path}/archive" in refusal.stdout + refusal.stderr
    assert learned_files(tmp_path / "rules") == before

    config.write_text("deliver: maildir:Maildir\ntrain: {sources: [archive, Maildir]}\n")
    run("train", cwd=tmp_path)
    assert learned_files(tmp_path / "rules") != before


@pytest.mark.parametrize(
    ("folders", "reason"),
    [
        (jumbled(sorted_mail(30)), "of held-out mail right"),
        (jumbled(sorted_mail(30, start=100)), "of held-out mail right"),
        (sorted_mail(10), "shrunk from 90 sorted messages to 30"),
    ],
)
def test_an_accident_in_the_source_does_not_go_live_unless_forced(tmp_path, job, folders, reason):
    before = learned_files(job.rules)
    write_mboxes(tmp_path / "mail", folders)
    outcome = retrain(job)
    assert outcome.status is Status.REFUSED
    assert reason in outcome.refusal
    assert learned_files(job.rules) == before
    assert retrain(replace(job, force=True)).status is Status.INSTALLED


def test_a_flood_of_new_mail_filed_at_random_does_not_go_live(tmp_path, job):
    flood = jumbled(sorted_mail(400, start=30))
    write_mboxes(tmp_path / "mail", {k: v + flood[k] for k, v in sorted_mail(30).items()})
    assert retrain(job).status is Status.REFUSED


def test_a_refusal_fails_the_command_and_an_empty_source_cannot_be_forced(tmp_path, job):
    write_mboxes(tmp_path / "mail", sorted_mail(5))
    assert "--force" in run("train", *job.sources, "--rules", job.rules, status=1).stderr
    write_mboxes(tmp_path / "mail", sorted_mail(0))
    with pytest.raises(KitcatError, match="too little"):
        retrain(replace(job, force=True))


def test_ordinary_changes_go_live(tmp_path, job):
    write_mboxes(tmp_path / "mail", sorted_mail(40) | sorted_mail(60, ["jobs"], start=40))
    assert retrain(job).status is Status.INSTALLED
    (tmp_path / "mail/jobs.mbox").rename(tmp_path / "mail/hiring.mbox")
    (tmp_path / "mail/billing.mbox").unlink()
    assert retrain(job).notes == ["the new rules have no category for billing, jobs"]
    assert Classifier.load(job.rules).categories == ["hiring", "shipping", "technical"]


def test_a_new_folder_that_is_hard_to_learn_holds_nothing_back(tmp_path, job):
    mixed = jumbled(sorted_mail(300, ["jobs"], start=30) | {f"new {n}": [] for n in range(9)})
    write_mboxes(tmp_path / "mail", mixed)
    assert retrain(job).status is Status.INSTALLED


def test_worse_rules_that_a_person_chose_go_live_with_a_note(job):
    outcome = retrain(replace(job, options=Options("tree", max_rules=1)))
    assert outcome.status is Status.INSTALLED
    assert "of held-out mail right" in outcome.notes[0]


def test_a_rollback_outlasts_unattended_training_but_not_a_persons(tmp_path, job):
    first = learned_files(job.rules)
    write_mboxes(tmp_path / "mail", sorted_mail(5, ["jobs"]))
    retrain(job)
    assert "Restored set 1" in run("rollback", "--rules", job.rules).stdout
    assert "rolled back" in retrain(replace(job, unattended=True)).refusal
    assert learned_files(job.rules) == first
    listing = run("rollback", "--rules", job.rules, "--list").stdout.splitlines()
    assert [line.endswith("in force") for line in listing[1:]] == [False, True]

    assert retrain(job).status is Status.INSTALLED
    write_mboxes(tmp_path / "mail", sorted_mail(9, ["jobs"]))
    assert retrain(replace(job, unattended=True)).status is Status.INSTALLED


def test_a_rollback_outlasts_unattended_training_that_gives_the_same_rules(tmp_path, job):
    write_mboxes(tmp_path / "mail", sorted_mail(5, ["jobs"]))
    retrain(job)
    History(job.rules).roll_back()
    (tmp_path / "mail/jobs.mbox").unlink()
    retrain(replace(job, unattended=True))

    write_mboxes(tmp_path / "mail", sorted_mail(5, ["jobs"]))
    assert retrain(replace(job, unattended=True)).status is Status.REFUSED


def test_rollback_retraces_the_sets_that_were_in_force(tmp_path):
    archive = History(tmp_path)
    for name in "aba":
        install(tmp_path, name)
    assert [archive.roll_back()[0].number for _ in range(2)] == [2, 1]
    with pytest.raises(KitcatError, match="no earlier set"):
        archive.roll_back()
    install(tmp_path, "c")
    assert archive.roll_back()[0].number == 1
    archive.roll_back(2)
    assert list(learned_files(tmp_path)) == ["b.rules"]


def test_rollback_restores_a_deleted_set_and_skips_a_damaged_one(tmp_path):
    install(tmp_path, "a")
    install(tmp_path, "b")
    shutil.rmtree(tmp_path / "learned")
    write(tmp_path / ".history/2.zip", b"rubbish")
    assert History(tmp_path).roll_back()[0].number == 1
    assert install(tmp_path, "c").number == 3


def test_the_history_keeps_the_newest_sets_each_days_last_and_edits(tmp_path, monkeypatch):
    for number in range(20):
        monkeypatch.setattr(history.time, "time", lambda day=number // 4: 1.7e9 + day * 86400)
        install(tmp_path, f"c{number}")
        if number == 0:
            write(tmp_path / "learned/mine.rules", b"word -> mine\n")
    assert [r.number for r in History(tmp_path).records()] == [*range(21, 11, -1), 9, 5, 2]


@pytest.mark.parametrize("atomic", [True, False])
def test_a_swap_keeps_permissions_other_files_and_a_link(tmp_path, monkeypatch, atomic):
    if not atomic:
        monkeypatch.setattr(learned, "_exchange_atomically", lambda *_: False)
    write(tmp_path / "elsewhere/real/README", b"notes").parent.chmod(0o750)
    backup = write(tmp_path / "elsewhere/real/backup/a.rules", b"old -> a")
    (tmp_path / "learned").symlink_to("elsewhere/real")
    install(tmp_path, "a")
    install(tmp_path, "b")
    assert sorted(os.listdir(tmp_path / "elsewhere/real")) == ["README", "b.rules", "backup"]
    assert backup.read_bytes() == b"old -> a"
    assert os.listdir(tmp_path / "elsewhere") == ["real"]
    assert (tmp_path / "learned").stat().st_mode & 0o777 == 0o750


def test_trainers_at_once_each_install_a_whole_set(tmp_path):
    topics = [["billing", "shipping"], ["jobs", "technical"]]
    sources = [write_mboxes(tmp_path / pair[0], sorted_mail(10, pair)) for pair in topics]
    trainers = [
        subprocess.Popen([*COMMAND, "train", source, "--rules", tmp_path / "rules"])
        for source in [*sources, sources[0]]
    ]
    assert [trainer.wait(300) for trainer in trainers] == [0, 0, 0]
    assert Classifier.load(tmp_path / "rules").categories in topics
    assert not any(record.edited for record in History(tmp_path / "rules").records())


DIES_AT_A_STEP = """
import os, pathlib, sys
from kitcat_mail.trainer.history import History, Record, read_set

rules, steps = pathlib.Path(sys.argv[1]), iter(range(int(sys.argv[2])))
changes = {"open", "os.rename", "os.mkdir", "os.remove", "os.rmdir"}
sys.addaudithook(
    lambda event, args: event in changes and next(steps, None) is None and os.kill(os.getpid(), 9)
)
with (history := History(rules)).locked():
    files = {"c.rules": b"c -> c", "d.rules": b"d -> d"}
    history.install(files, Record(), read_set(rules / "learned"))
os._exit(0)
"""


def test_a_trainer_killed_at_any_step_leaves_a_whole_set(tmp_path):
    survivors = set()
    for step in itertools.count():
        install(rules := tmp_path / str(step), "a", "b")
        status = subprocess.run([sys.executable, "-c", DIES_AT_A_STEP, rules, str(step)]).returncode
        if status != -signal.SIGKILL:
            break
        survivors.add("".join(Classifier.load(rules).categories))
        install(rules, "e")
        assert sorted(os.listdir(rules)) == [".history", "learned"]
    assert (status, survivors) == (0, {"ab", "cd"})
