"""`init`, `check`, the demo and the command line's frame."""

import subprocess
import sys

import pytest

from kitcat_mail.cli import COMMANDS
from support.cli import run
from support.mail import EXAMPLES


def test_init_writes_what_check_accepts_and_overwrites_nothing(tmp_path):
    run("init", "site", cwd=tmp_path)
    assert run("check", cwd=tmp_path / "site").stderr == ""
    (tmp_path / "site/config.yaml").write_text("mine")
    assert "exists already" in run("init", "site", cwd=tmp_path, status=1).stderr
    assert (tmp_path / "site/config.yaml").read_text() == "mine"


def test_init_does_not_drop_the_options_of_an_account_in_silence(tmp_path):
    assert "--imap" in run("init", "--password-file", "secret", cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_the_projects_own_configuration_passes():
    assert run("check", cwd=EXAMPLES.parent).stderr == ""


def test_check_reports_every_broken_file(tmp_path):
    for name in ("a.rules", "b.rules"):
        (tmp_path / name).write_text("refund ->")
    assert len(run("check", "--rules", tmp_path, status=1).stderr.splitlines()) == 2


def test_check_warns_of_slips_that_would_pass_in_silence(tmp_path):
    (tmp_path / "config.yaml").write_text("routes: {shiping: Parcels}")
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/billing.rules").write_text("parcel -> Shipping\nrefund -> biling")
    (tmp_path / "rules/bugs.rules.txt").write_text("crash -> bugs")
    warnings = run("check", cwd=tmp_path).stderr
    assert "bugs.rules.txt is not read" in warnings
    assert (
        "billing.rules:2: 'biling' is a category of its own (did you mean 'billing'?)" in warnings
    )
    assert "the route 'shiping' (did you mean 'Shipping'?)" in warnings


def test_check_warns_of_mail_that_would_not_go_where_it_was_meant_to(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "listen: smtp://127.0.0.1:8025\ndeliver: maildir:Mail\nrelay: smtp://127.0.0.1:8025\n"
        "routes: {bugs: dev@example.org}"
    )
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/bugs.rules").write_text("crash -> bugs\nfrom:@example.org -> none")
    relay, route, category = run("check", cwd=tmp_path).stderr.splitlines()
    assert "is our own listener" in relay
    assert "bugs: {forward: dev@example.org}" in route
    assert "bugs.rules:2: this makes a folder 'none'" in category


def test_a_misspelt_command_gets_a_suggestion():
    assert "did you mean 'train'" in run("trian", status=2).stderr


def test_a_wrong_option_shows_the_usage_of_its_own_command():
    assert run("check", "--json", status=2).stderr.startswith("usage: kitcat-mail check ")
    assert "the command comes first" in run("--config", "x.yaml", "check", status=2).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_loads_no_heavy_library(command):
    done = run(command, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "yaml", "rich", "asyncio", "jinja2"}


def test_the_demo_sorts_each_message():
    demo = subprocess.run([sys.executable, EXAMPLES / "demo.py"], capture_output=True, check=True)
    listing = demo.stdout.decode().rpartition("maildir\n\n")[2].splitlines()
    folders = sorted(line.split()[0].removeprefix("Finance.") for line in listing)
    assert folders == ["Account", "Billing", "Billing", "Bugs", "Inbox", "Returns", "Shipping"]
