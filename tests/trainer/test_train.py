"""`train` as a person runs it."""

import json
import re

import pytest

from kitcat_mail import Classifier
from kitcat_mail.cli import jobs, main
from kitcat_mail.config import Mailbox
from kitcat_mail.config.training import Training
from kitcat_mail.learn.options import METHODS, Options
from kitcat_mail.trainer.job import Job
from support.cli import run
from support.folders import learned_files, message, sorted_mail, write, write_maildir, write_mboxes


@pytest.fixture
def train(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in a directory with sorted mail in `mail`."""
    monkeypatch.chdir(tmp_path)
    write_maildir(tmp_path / "mail", sorted_mail())

    def command(*arguments, status=0):
        assert main(["train", *arguments]) == status
        return capsys.readouterr()

    return command


def test_a_first_training_shows_its_table_and_sorts_new_mail(tmp_path, train):
    extra = {"INBOX": [message("jobs", 0)], "Trash": [], "Tiny": [message("jobs", 1)], "None": []}
    write_maildir(tmp_path / "mail", extra)
    out, err = train("mail", "--rules", "new/rules")
    assert re.search(r"^billing +20 +\d+$", out, re.M)
    for line in ("INBOX +mail that is not", "Trash +deleted", "Tiny +too small", "None +no mail"):
        assert re.search(f"^{line}", out, re.M)
    assert "Reading" in err
    assert Classifier.load("new/rules").classify(message("shipping", 99)).category == "shipping"


def test_the_same_mail_gives_the_same_files_in_any_layout_and_process(tmp_path):
    for seed, layout in enumerate([write_maildir, write_mboxes]):
        source = layout(tmp_path / layout.__name__, sorted_mail())
        run("train", source, "--rules", tmp_path / str(seed), env={"PYTHONHASHSEED": str(seed)})
    assert learned_files(tmp_path / "0") == learned_files(tmp_path / "1")


def test_the_source_and_hand_written_rules_are_only_read(tmp_path, train):
    write(tmp_path / "rules/billing.rules", b"iban -> billing\n")
    paths = [*(tmp_path / "mail").rglob("*"), tmp_path / "rules/billing.rules"]
    before = {path: path.stat().st_ctime_ns for path in paths}
    train("mail")
    assert before == {path: path.stat().st_ctime_ns for path in paths}


def test_any_folder_name_becomes_a_category_inside_the_rules_folder(tmp_path, train):
    names = ["Büro/Miete 2024", "comp.os", 'not "x" #1']
    write_mboxes(tmp_path / "odd", dict(zip(names, sorted_mail().values(), strict=True)))
    train("odd")
    assert Classifier.load("rules").categories == sorted(names)
    assert len(learned_files(tmp_path / "rules")) == 3


def test_another_method_or_source_replaces_the_whole_set(tmp_path, train):
    train("mail")
    train("mail", "--method", "tree", "--max-rules", "1")
    assert Classifier.load("rules").rule_count == 3
    write_mboxes(tmp_path / "small", sorted_mail(4, ["jobs", "billing"]))
    train("small")
    assert sorted(learned_files(tmp_path / "rules")) == ["billing.rules", "jobs.rules"]


def test_unfiled_mail_is_left_in_the_inbox(train):
    train("mail", "--unfiled", "technical")
    classifier = Classifier.load("rules")
    assert classifier.categories == ["billing", "shipping"]
    assert classifier.classify(message("technical", 99)).category is None


@pytest.mark.parametrize(
    ("term", "sign"), [("Invoice", "invoic"), ("from:@bank.example", "from:@bank")]
)
def test_a_forbidden_term_is_not_learned(tmp_path, train, term, sign):
    folders = sorted_mail()
    folders["billing"] = [
        raw.replace(b"@example.net", b"@bank.example") for raw in folders["billing"]
    ]
    write_mboxes(tmp_path / "bank", folders)
    train("bank")
    assert sign in learned_files(tmp_path / "rules")["billing.rules"]
    train("bank", "--never", term)
    assert sign not in "".join(learned_files(tmp_path / "rules").values())


@pytest.mark.parametrize(
    "option", ["--method boosted --trees 3", "--method concepts --tolerance 1"]
)
def test_a_methods_own_option_reaches_it(tmp_path, train, option):
    write_maildir(tmp_path / "mail", {"shipping": sorted_mail(8, ["billing"], start=20)["billing"]})
    train("mail", *option.split()[:2])
    assert "in force" in train("mail", *option.split()).out


@pytest.mark.parametrize("option", ["unfiled", "include"])
def test_a_parent_that_is_no_folder_itself_is_noted(tmp_path, train, option):
    write_maildir(tmp_path / "mail", {"Lists/jobs": sorted_mail(5, ["jobs"])["jobs"]})
    note = f"{option}: there is no folder 'Lists' ('Lists/*' names those below it)"
    assert note in "".join(train("mail", f"--{option}", "Lists"))
    assert "no folder" not in "".join(train("mail", f"--{option}", "Lists/*", "--exclude", "Lists"))


def test_the_configuration_names_sources_and_options_for_each_mailbox(tmp_path, train):
    write_mboxes(tmp_path / "hr", sorted_mail(5, ["jobs", "billing"]))
    config = """
        mailboxes:
          support: {rules: a, train: {sources: mail, method: tree, exclude: technical}}
          gone: {rules: b, train: unmounted}
          hr: {rules: c, train: hr}
    """
    write(tmp_path / "config.yaml", config.encode())
    out, err = train("--json", status=1)
    reports = {r["mailbox"]: list(r["categories"]) for r in map(json.loads, out.splitlines())}
    assert reports == {"support": ["billing", "shipping"], "hr": ["billing", "jobs"]}
    assert "error: gone: " in err
    assert " @ " in learned_files(tmp_path / "a")["billing.rules"]
    assert list((tmp_path / "var/cache").iterdir())


def test_a_retrain_says_what_changed_and_a_dry_run_stops_there(tmp_path, train):
    train("mail")
    assert "already holds" in train("mail").out
    before = learned_files(tmp_path / "rules")
    write_maildir(tmp_path / "mail", sorted_mail(8, ["jobs"], start=20))

    out, _ = train("mail", "--dry-run")
    assert re.search(r"jobs: \d+ added, 0 removed", out)
    assert re.search(r"-> jobs +[a-z ]+ <jobs.27@example.net>", out)
    logged, _ = train("mail", "--dry-run", "--unattended")
    assert re.search(r"-> jobs +<jobs.27@example.net>", logged)
    assert learned_files(tmp_path / "rules") == before

    report = json.loads(train("mail", "--json").out)
    assert (report["status"], report["set"], report["newly_read"]) == ("installed", 2, 0)
    assert sum(move["to"] == "jobs" for move in report["moves"]) == 8


def test_a_first_dry_run_makes_no_rules_folder(tmp_path, train, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    train("mail", "--dry-run", "--no-cache")
    assert [path.name for path in tmp_path.iterdir()] == ["mail"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a SOURCE"),
        ([""], "a source is a path"),
        (["pop3://me@127.0.0.1"], "a source is a path"),
        (["--config", "fresh.yaml"], "give a SOURCE"),
        (["nowhere"], "nowhere: no such file"),
        (["mail/.billing"], "too little sorted mail .* left out: INBOX"),
        (["mail", "--exclude", "*ing"], "technical has 20"),
        (["mail", "--unfiled", "biling"], "did you mean 'billing'"),
        (["mail", "--rules", "file"], "file.*Not a directory"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_cause(tmp_path, train, arguments, cause):
    write(tmp_path / "file", b"")
    write(tmp_path / "fresh.yaml", b"deliver: maildir:var/Maildir")
    assert re.match(f"error: .*{cause}", train(*arguments, status=1).err.splitlines()[-1])
    assert not (tmp_path / "rules").exists()


def test_options_that_do_not_go_together_are_a_mistake_on_the_command_line(train):
    assert "not for --watch" in train("mail", "--watch", "--force", status=2).err


def test_the_command_line_the_configuration_and_the_learner_agree():
    assert Job.of(Mailbox(name="any")).options == Options()
    assert jobs.METHODS == METHODS == Training.__annotations__["method"].__args__
