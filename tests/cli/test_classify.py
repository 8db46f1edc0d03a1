"""`classify` and `explain` on files."""

import json
import shutil

import pytest

from support.cli import run
from support.mail import mail


@pytest.fixture
def home(tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/all.rules").write_text(
        "refund -> billing @ 0.9  # money back\nparcel -> shipping @ 0.6\nwebinar -> not billing\n"
    )
    return tmp_path


def answers(home, *arguments, stdin=b""):
    output = run("classify", "--json", *arguments, cwd=home, stdin=stdin).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_the_json_line(home):
    raw = mail(body="refund parcel", headers={"Message-ID": "<1@example.net>"})
    assert answers(home, "--rules", "rules", "-", stdin=raw) == [
        {
            "message_id": "<1@example.net>",
            "category": "billing",
            "best": "billing",
            "confidence": 0.9,
            "categories": ["billing", "shipping"],
        }
    ]


def test_every_kind_of_input_in_the_order_given(home):
    (home / "a.eml").write_bytes(mail(body="parcel"))
    (home / "b.txt").write_text("refund, please")
    (home / "maildir/new").mkdir(parents=True)
    (home / "maildir/new/1").write_bytes(mail(body="nothing"))
    found = answers(home, "b.txt", "maildir", "a.eml")
    assert [(each["category"], each["best"]) for each in found] == [
        ("billing", "billing"),
        (None, None),
        (None, "shipping"),
    ]


def test_a_large_mbox_keeps_its_order(home):
    ids = [f"<{number}@example.net>" for number in range(3000)]
    separator = b"From customer@example.net Mon Jan  4 10:00:00 2027\r\n"
    messages = [separator + mail(headers={"Message-ID": each}) + b"\r\n" for each in ids]
    (home / "large.mbox").write_bytes(b"".join(messages))
    assert [each["message_id"] for each in answers(home, "large.mbox")] == ids


def test_the_configuration_sets_the_minimum_as_it_does_for_the_daemon(home):
    (home / "config.yaml").write_text("routes: {shipping: {min_confidence: 0.5}}")
    assert answers(home, "-", stdin=mail(body="parcel"))[0]["category"] == "shipping"


def test_no_route_sorts_below_the_minimum_on_the_command_line(home):
    def category(body, minimum):
        return answers(home, "--min-confidence", minimum, "-", stdin=mail(body=body))[0]["category"]

    routes = "{shipping: {min_confidence: 0.5}, billing: {min_confidence: 0.95}}"
    (home / "config.yaml").write_text(f"routes: {routes}")
    assert (category("parcel", 0.55), category("parcel", 0.7)) == ("shipping", None)
    assert category("refund", 0.7) is None


def test_naming_the_configurations_own_rules_keeps_its_settings(home):
    def category(rules):
        return answers(home, "--rules", rules, "-", stdin=mail(body="parcel"))[0]["category"]

    shutil.copytree(home / "rules", home / "trial")
    (home / "config.yaml").write_text("mailboxes: {a: {rules: other}, b: {min_confidence: 0.5}}")
    assert (category("rules"), category("trial")) == ("shipping", None)
    (home / "config.yaml").write_text("title: Another program's")
    assert category("rules") is None


def test_a_missing_file_or_a_broken_rule_is_one_line(home):
    assert run("classify", "gone.eml", cwd=home, status=1).stderr.startswith("error: gone.eml: ")
    (home / "rules/new.rules").write_text("\nrefund ->")
    complaint = run("classify", "-", stdin=mail(), cwd=home, status=1).stderr
    assert complaint.startswith("error: rules/new.rules:2:10: ")
    assert complaint.count("\n") == 1


@pytest.mark.parametrize("command", ["classify", "explain"])
def test_a_subject_cannot_drive_the_terminal(home, command):
    output = run(command, "-", stdin=mail("=?utf-8?q?a=1B[2J=0Ab?="), cwd=home).stdout
    assert "a [2J b" in output


def test_a_category_cannot_drive_the_terminal(home):
    (home / "rules/all.rules").write_text('* -> "a\u202eb"')
    assert "a b" in run("classify", "-", stdin=mail(), cwd=home).stdout


def test_a_terminal_may_lack_the_letters_of_a_subject(home):
    done = run("classify", "-", stdin=mail("a 請 b"), cwd=home, env={"PYTHONIOENCODING": "ascii"})
    assert "a ? b" in done.stdout


def test_a_near_miss_of_the_minimum_does_not_read_as_a_hit(home):
    (home / "rules/all.rules").write_text("near -> a @ 0.799\nnearer -> a @ 0.79999")
    assert "0.7990, below 0.8000" in run("explain", "-", stdin=mail("near"), cwd=home).stdout
    (answer,) = answers(home, "-", stdin=mail("nearer"))
    assert (answer["confidence"], answer["category"]) == (0.8, "a")


def test_a_path_without_mail_is_named(home):
    (home / "photos").mkdir()
    done = run("classify", "photos", cwd=home)
    assert (done.stdout, done.stderr) == ("", "warning: there is no mail in photos\n")


def test_explain_names_the_rules_and_the_runner_up(home):
    output = run("explain", "-", stdin=mail(body="refund parcel"), cwd=home).stdout
    assert "Decision:  billing, confidence 0.90" in output
    assert "all.rules:1  refund -> billing @ 0.90  # money back" in output
    assert "Runner-up: shipping, confidence 0.60" in output


def test_explain_says_why_mail_stays_in_the_inbox(home):
    output = run("explain", "-", stdin=mail(body="refund webinar parcel"), cwd=home).stdout
    assert "inbox: the best is shipping, confidence 0.60, below 0.80" in output
    assert "all.rules:3  webinar -> not billing" in output


def test_explain_does_not_blame_the_journal_for_a_misspelt_mailbox(home):
    (home / "config.yaml").write_text("rules: rules")
    done = run("explain", "<1@example.net>", "--mailbox", "defalt", cwd=home, status=1)
    assert "did you mean 'default'" in done.stderr
