"""The commands, as the owner of a hosted account runs them."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import pytest

from kitcat_mail.store.sources import read_messages
from support import cli
from support.daemon import Daemon
from support.dovecot import PASSWORD
from support.folders import learned_files, write
from support.mail import EXAMPLES, mail
from support.servers import wait_until

MAILBOX = EXAMPLES / "mailbox"
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
REFUND = {"Billing": "refund -> Billing"}


@pytest.fixture
def sorted_mail(owner):
    for path in MAILBOX.glob("*.mbox"):
        owner.add(path.stem, *read_messages(path), flags=[r"\Seen"], date=LONG_AGO)
    owner.add("Sent", mail("Our own words"))


def daemon_on(directory, url, rules=None, **settings):
    return Daemon(directory, {"listen": [url], "deliver": None, **settings}, rules=rules)


def test_an_account_teaches_what_its_mail_on_disk_does_and_is_read_once(
    owner, tap, sorted_mail, tmp_path
):
    url = owner.url(port=tap.port)
    cli.run("train", MAILBOX, "--rules", tmp_path / "disk")
    cli.run("train", url, "--rules", tmp_path / "imap")
    assert len(learned_files(tmp_path / "disk")) == 5
    assert learned_files(tmp_path / "imap") == learned_files(tmp_path / "disk")

    tap.commands.clear()
    assert json.loads(cli.run("evaluate", url, "--json", cwd=tmp_path).stdout)["accuracy"] > 0.5
    assert tap.commands and not tap.count("FETCH")

    owner.add("Bugs", mail("One more crash"))
    cli.run("train", url, "--rules", tmp_path / "imap")
    assert [command for command in tap.commands if "BODY" in command] == [
        "UID FETCH 17 (UID BODY.PEEK[])"
    ]


def test_sort_previews_moves_and_undoes(owner, tmp_path):
    write(tmp_path / "rules/all.rules", 'refund -> "Finance/Büro"\nparcel -> Shipping'.encode())
    refund = mail("refund", headers={"Message-ID": "<1@x>", "Date": "1 Mar 2024 10:00 +0000"})
    reply = mail("news?", headers={"References": "<1@x>", "Date": "2 Mar 2024 10:00 +0000"})
    owner.add("INBOX", refund, reply, mail("parcel"), mail("other"))
    before = owner.subjects()

    def sort(*options):
        state = {"XDG_STATE_HOME": str(tmp_path)}
        cli.run("sort", owner.url(), *options, cwd=tmp_path, env=state)
        return owner.subjects()

    assert sort() == before
    moved = {"Finance/Büro": ["news?", "refund"], "Shipping": ["parcel"], "INBOX": ["other"]}
    assert sort("--apply") == moved
    assert sort("--undo") == before
    assert owner.flags("INBOX") == {subject: set() for subject in before["INBOX"]}


def test_init_leads_to_a_sorted_inbox(owner, sorted_mail, tmp_path, monkeypatch):
    monkeypatch.delenv("KITCAT_IMAP_PASSWORD")
    (secret := tmp_path / "my: secret #1").write_text(PASSWORD)
    url = owner.url(scheme="imaps", port=owner.dovecot.imaps_port)
    options = "--password-command", f'cat "{secret}"', "--ca-file", owner.dovecot.ca_file
    daemon = Daemon(tmp_path / "mail")
    daemon.config.unlink()

    said = cli.run("init", "mail", "--imap", url, *options, cwd=tmp_path).stdout
    rows = [line.split(maxsplit=2) for line in said.splitlines()]
    assert ["Billing", "16", "yes"] in rows and ["Sent", "1", "no: your own mail"] in rows
    assert "  cd mail\n  kitcat-mail train\n" in said
    cli.run("check", cwd=daemon.directory)
    cli.run("train", cwd=daemon.directory)
    with daemon:
        owner.add("INBOX", (EXAMPLES / "incoming/1-charged-twice.eml").read_bytes())
        wait_until(lambda: len(owner.flags("Billing")) == 17, "the move")
    assert PASSWORD not in said + daemon.log + daemon.config.read_text()


@pytest.mark.parametrize("command", ["init", "train", "serve"])
@pytest.mark.parametrize("cause", ["refused the password", "is not trusted", "no folder 'Nope'"])
def test_a_failure_is_one_line(owner, tmp_path, command, cause):
    url = owner.url("Nope" if "Nope" in cause else "INBOX")
    if cause == "is not trusted":
        url = owner.url(scheme="imaps", port=owner.dovecot.imaps_port)
    secret = "not-the-password" if "password" in cause else PASSWORD
    arguments = {"init": ["--imap", url], "train": [url], "serve": []}[command]
    if command == "serve":
        daemon_on(tmp_path, url, REFUND)

    env = {"KITCAT_IMAP_PASSWORD": secret}
    done = cli.run(command, *arguments, cwd=tmp_path, env=env, status=1)
    (line,) = done.stderr.splitlines()
    assert cause in line and secret not in line
    assert command != "init" or not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("server", "steps"), [("stock", ["MOVE"]), ("without MOVE", ["COPY", "STORE", "EXPUNGE"])]
)
def test_a_kill_between_the_steps_of_a_move_leaves_one_copy(owner, tap, tmp_path, steps):
    subjects = []
    owner.add("INBOX", mail("somebody else's"), flags=[r"\Deleted"])
    with daemon_on(tmp_path, owner.url(port=tap.port), REFUND) as daemon:
        for step, obeyed in [(steps[0], False), *((step, True) for step in steps)]:
            pids = [*daemon.workers, daemon.process.pid]
            tap.break_at(f"UID {step}", obeyed=obeyed, action=partial(kill, pids))
            subjects += [f"refund {len(subjects)}", f"refund {len(subjects) + 1}"]
            owner.add("INBOX", *map(mail, subjects[-2:]))
            assert tap.broke.wait(60)
            daemon.process.wait()
            daemon.start()
            owner.wait_for({"Billing": subjects, "INBOX": ["somebody else's"]})


def kill(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def test_a_correction_made_in_a_mail_client_is_learned(owner, sorted_mail, tmp_path):
    def voucher(subject):
        text = "My gift voucher was charged twice on the invoice. Refund the voucher payment."
        return mail(subject, text, sender="vouchers@partner.example")

    def folder_of(subject):
        with suppress(KeyError, TypeError):  # a message moved while we looked
            return next((name for name, held in owner.subjects().items() if subject in held), None)

    daemon = daemon_on(tmp_path, owner.url(), min_confidence=0.3)
    cli.run("train", cwd=tmp_path)
    with daemon:
        owner.add("INBOX", voucher("Gift voucher"))
        wait_until(lambda: folder_of("Gift voucher") == "Billing", "the mistake")
        owner.move("Gift voucher", "Billing", "Returns")

        with subprocess.Popen([*cli.COMMAND, "train", "--watch"], cwd=tmp_path) as watcher:
            try:
                daemon.wait_for_log("reloaded")
            finally:
                watcher.terminate()
        owner.add("INBOX", voucher("Another gift voucher"))
        wait_until(lambda: folder_of("Another gift voucher") == "Returns", "the lesson")
