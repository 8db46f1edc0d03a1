"""Options and keys that have no effect get a warning, and the command still works."""

import pytest

from support.cli import run
from support.folders import sorted_mail, write, write_maildir
from support.learning import deliver
from support.mail import mail

ACCOUNT = "listen: imaps://me@imap.example.org\n"


def warnings(directory, line, config=""):
    write(directory / "config.yaml", f"state: var\n{config}".encode())
    write(directory / "rules/billing.rules", b"refund -> billing")
    lines = run(*line.split(), cwd=directory).stderr.splitlines()
    return [line.partition(" has no effect")[0] for line in lines if line.startswith("warning")]


@pytest.mark.parametrize(
    ("line", "idle"),
    [
        ("train Mail --trees 5 --tolerance 0", ["--trees", "--tolerance"]),
        ("train Mail --trees 5 --method boosted", []),
        ("evaluate Mail --folds 2 --method tree,concepts --trees 5 --tolerance 0", ["--trees"]),
        ("evaluate Mail --rules rules --folds 2 --never card", ["--never", "--folds"]),
        ("evaluate Mail --rules rules --test Mail", ["SOURCE"]),
        ("explain <1@example.net> --all", ["--all"]),
    ],
)
def test_options(tmp_path, line, idle):
    root = write_maildir(tmp_path / "Mail", sorted_mail(6))
    deliver(root, tmp_path / "var", mail(headers={"Message-ID": "<1@example.net>"}), None)
    assert warnings(tmp_path, line) == [f"warning: {name}" for name in idle]


def test_the_method_may_come_from_the_configuration(tmp_path):
    write_maildir(tmp_path / "Mail", sorted_mail(6))
    assert warnings(tmp_path, "train Mail --trees 5", "train: {method: boosted}") == []


def test_an_undo_is_not_limited_to_a_folder(tmp_path):
    write_maildir(tmp_path / "Mail", {"INBOX": [mail("refund")]})
    assert warnings(tmp_path, "sort Mail --apply --folder INBOX") == []
    assert warnings(tmp_path, "sort Mail --undo --folder INBOX") == ["warning: --folder"]


@pytest.mark.parametrize(
    ("config", "idle"),
    [
        ("train: {trees: 5, tolerance: 0, method: concepts}", "'trees'"),
        ("replies: {redis_password: {env: A}}", "'redis_password'"),
        (ACCOUNT + "tls: {certificate: cert.pem}", "'tls'"),
        (ACCOUNT + "imap: {password: {env: A}, token: {env: B}}", "the IMAP 'password'"),
        (ACCOUNT + "deliver: maildir:Mail", "'deliver'"),
        ("mailboxes: {a: {deliver: 'maildir:Mail', deliver_to: me}, b: {}}", "a: 'deliver_to'"),
        ("deliver: lmtp://me@127.0.0.1", "the user in lmtp://me@127.0.0.1:24"),
        ("deliver: maildir:M\nlisten: smtp://me@127.0.0.1", "the user in smtp://me@127.0.0.1:25"),
        ("relay: {url: 'smtps://127.0.0.1', starttls: false}", "'starttls'"),
        ("relay: {url: 'smtp://127.0.0.1', starttls: false, ca_file: a}", "the relay's 'ca_file'"),
    ],
)
def test_keys(tmp_path, config, idle):
    assert set(warnings(tmp_path, "check", config)) == {f"warning: {idle}"}
