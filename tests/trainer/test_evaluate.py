import json
import re

import pytest

from kitcat_mail import Classifier
from kitcat_mail.cli import main
from kitcat_mail.trainer import splits
from kitcat_mail.trainer.corpus import read_corpus
from kitcat_mail.trainer.job import Job
from support.folders import message, sorted_mail, write, write_maildir, write_mboxes
from support.learning import deliver
from support.mail import mail


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, beside sorted mail in `mail` and later mail in `later`."""
    monkeypatch.chdir(tmp_path)
    write_mboxes(tmp_path / "mail", sorted_mail(40))
    write_mboxes(tmp_path / "later", sorted_mail(5, ["billing", "shipping", "jobs"], start=40))

    def command(*arguments, status=0):
        assert main(["evaluate", *arguments]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return command


def read(tmp_path, folders):
    return read_corpus(Job((str(write_mboxes(tmp_path, folders)),), tmp_path)).mail


def test_dated_mail_is_tested_on_its_newest_fifth(tmp_path):
    ((older, newest),) = splits.choose(read(tmp_path, sorted_mail(40))).rounds
    assert (len(older), len(newest)) == (96, 24)
    assert max(m.date for m in older) <= min(m.date for m in newest)


@pytest.mark.parametrize(
    "folders",
    [
        sorted_mail(40, dated=False),
        sorted_mail(10),
        sorted_mail(60, ["billing"]) | sorted_mail(60, ["jobs"], start=60),
    ],
    ids=["undated", "few", "dated folder by folder"],
)
def test_other_mail_is_cross_validated_with_each_message_tested_once(tmp_path, folders):
    everything = read(tmp_path, folders)
    rounds = splits.choose(everything).rounds
    assert sorted(m.key for _, test in rounds for m in test) == sorted(m.key for m in everything)
    for train, test in rounds:
        assert len(train) + len(test) == len(everything)
        assert len({m.labels for m in test}) == len(folders)


def test_copies_of_a_message_never_stand_on_both_sides(tmp_path):
    copies = [mail("same", "words") for _ in range(5)]
    for sides in splits.cross_validate(read(tmp_path, sorted_mail(5) | {"x": copies}), 5).rounds:
        assert sorted(sum(m.subject == "same" for m in side) for side in sides) == [0, 5]


def test_figures_agree_with_the_rules_that_train_writes(tmp_path, evaluate, capsys):
    figures = evaluate("mail", "--test", "later", "--json")
    assert not (tmp_path / "rules").exists()
    assert (figures["split"], figures["messages"]) == ("test", 15)
    assert figures["accuracy"] == pytest.approx(10 / 15)  # `jobs` was never learned
    assert figures["categories"]["jobs"] == {"messages": 5, "precision": None, "recall": 0, "f1": 0}

    assert main(["train", "mail"]) == 0
    capsys.readouterr()
    classifier = Classifier.load("rules")
    later = [message(topic, n) for topic in ("billing", "shipping", "jobs") for n in range(40, 45)]
    filed = sum(classifier.classify(raw).category is not None for raw in later)
    assert figures["coverage"] == filed / 15

    write(tmp_path / "rules/jobs.rules", b"from:@example.net -> not technical\n* -> jobs @ 0.7\n")
    assert evaluate("later", "--rules", "rules", "--json")["accuracy"] == 1


def test_methods_and_existing_rules_are_compared_on_the_same_mail(tmp_path, evaluate):
    write(tmp_path / "mine/billing.rules", b"* -> billing\n")
    figures = evaluate("mail", "--rules", "mine", "--method", "tree,weighted", "--json")
    assert [m["method"] for m in figures["methods"]] == ["existing", "tree", "weighted"]
    assert {m["messages"] for m in figures["methods"]} == {24}
    assert figures["accuracy"] == pytest.approx(1 / 3)
    assert figures["methods"][2]["accuracy"] == 1


def test_the_tables_for_a_person(evaluate):
    out = evaluate("mail", "--folds", "2", "--min-confidence", "0.33")
    assert "120 messages in 2 folds" in out
    assert re.search(r"^billing +40 +100.0% +100.0%", out, re.M)
    assert re.search(r"^ +0.33 .*yours", out, re.M)


def test_the_smallest_folders_that_train_learns_can_be_evaluated(tmp_path, evaluate):
    write_mboxes(tmp_path / "tiny", sorted_mail(3))
    assert evaluate("tiny", "--json")["accuracy"] > 0.5


def test_a_replay_learns_a_folder_that_training_lacked(tmp_path, evaluate):
    write_mboxes(tmp_path / "new", sorted_mail(10, ["billing", "jobs"], start=50))
    assert evaluate("mail", "--test", "new", "--json")["accuracy"] <= 0.5
    figures = evaluate("mail", "--test", "new", "--replay", "--json")
    assert figures["split"] == "replay"
    assert 0.85 <= figures["accuracy"] < 1


def test_test_mail_that_was_learned_from_is_pointed_out(tmp_path, evaluate):
    assert "note:" not in evaluate("mail", "--test", "later")
    write_mboxes(tmp_path / "overlap", sorted_mail(5, start=38))
    out = evaluate("mail", "--test", "overlap")
    assert "note: the rules learned from 6 of the test messages" in out
    assert "others" not in out


def test_our_own_unread_filings_are_left_out_of_the_test_mail_too(tmp_path, evaluate):
    write(tmp_path / "config.yaml", b"state: var\n")
    write(tmp_path / "rules/billing.rules", b"* -> billing\n")
    root = write_maildir(tmp_path / "Maildir", sorted_mail(2, start=50))
    deliver(root, tmp_path / "var", message("billing", 60), "billing")
    for arguments in (["Maildir"], ["--test", "Maildir"]):
        assert evaluate("--rules", "rules", *arguments, "--json")["messages"] == 6


def test_folder_names_are_checked_against_the_test_mail_too(tmp_path, evaluate):
    figures = evaluate("mail", "--test", "later", "--unfiled", "jobs", "--json")
    assert (figures["messages"], figures["accuracy"]) == (15, 1)
    write(tmp_path / "rules/billing.rules", b"* -> billing\n")
    for source in (["later"], ["--test", "later"]):
        out = evaluate("--rules", "rules", *source, "--unfiled", "job")
        assert "note: unfiled: there is no folder 'job'" in out
    evaluate("mail", "--test", "later", "--unfiled", "job", status=1)


def test_a_replay_says_when_dates_cannot_order_the_mail(tmp_path, evaluate):
    write_mboxes(tmp_path / "undated", sorted_mail(10, dated=False))
    assert "oldest" not in evaluate("undated", "--replay")
    folders = sorted_mail(15, ["billing"]) | sorted_mail(15, ["jobs"], start=15)
    write_mboxes(tmp_path / "exported", folders)
    assert "note: the test mail is all of one folder" in evaluate("exported", "--replay")


def test_options_that_cannot_work_are_a_mistake_on_the_command_line(evaluate):
    assert "at least 2" in evaluate("mail", "--folds", "1", status=2)
    assert "cannot go with" in evaluate("mail", "--replay", "--folds", "3", status=2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mail", "--test", "empty"], "no sorted mail in .*empty"),
        (["mail", "--rules", "nowhere"], "cannot read the rules folder"),
        (["mail", "--html", "nowhere/page.html"], "no directory"),
        (["mail/billing.mbox"], "too little sorted mail"),
        (["mail", "--exclude", "*ing"], "too little sorted mail.*left out: billing"),
        (["empty"], "no maildir, mbox"),
        (["copies"], "too few different messages"),
        (["same", "--test", "later"], "hold the same messages"),
    ],
)
def test_a_mistake_names_its_cause(tmp_path, evaluate, arguments, cause):
    (tmp_path / "empty").mkdir()
    write_mboxes(tmp_path / "copies", {name: [mail(name)] * 4 for name in "ab"})
    write_mboxes(tmp_path / "same", dict.fromkeys("ab", sorted_mail(4)["billing"]))
    assert re.search(f"^error: .*{cause}", evaluate(*arguments, status=1), re.M)
