"""Real procmail, with deploy/procmailrc."""

import shlex
import subprocess

import pytest

from support.cli import COMMAND
from support.daemon import mail_in
from support.mail import mail
from support.servers import deployed, program

SEPARATOR = b"From customer@example.net  Mon Jan  4 10:00:00 2027\n"


@pytest.fixture
def procmail(tmp_path):
    (tmp_path / "Maildir").mkdir()
    (tmp_path / "kitcat-mail/rules").mkdir(parents=True)
    (tmp_path / "kitcat-mail/config.yaml").write_text("rules: rules\n")
    (tmp_path / "kitcat-mail/rules/billing.rules").write_text("refund -> billing\n")
    changes = {"/opt/kitcat-mail/bin/kitcat-mail": shlex.join(COMMAND), "$HOME": tmp_path}
    (tmp_path / "procmailrc").write_text(deployed("procmailrc", changes))
    command = [program("procmail", "procmail"), "-m", tmp_path / "procmailrc"]

    def procmail(*messages):
        for raw in messages:
            subprocess.run(command, input=SEPARATOR + raw.replace(b"\r", b""), check=True)
        return mail_in(tmp_path / "Maildir")

    return procmail


def test_procmail_files_by_our_header_and_not_by_a_strangers(procmail):
    refund, forged = mail(body="A refund"), mail(headers={"X-KitCat-Category": "billing"})
    stored = procmail(refund, forged)
    assert refund.replace(b"\r", b"") in stored["Billing"][0]
    assert b"X-KitCat-Category: none\n" in stored["INBOX"][0]


def test_with_a_broken_rule_the_mail_reaches_the_inbox(procmail, tmp_path):
    (tmp_path / "kitcat-mail/rules/billing.rules").write_text("refund ->\n")
    raw = mail(body="A refund", headers={"X-KitCat-Category": "billing"})
    ((folder, (stored,)),) = procmail(raw).items()
    assert folder == "INBOX"
    assert raw.replace(b"\r", b"") in stored


def test_in_shadow_mode_the_mail_stays_in_the_inbox(procmail, tmp_path):
    (tmp_path / "kitcat-mail/config.yaml").write_text("shadow: true\n")
    assert list(procmail(mail(body="A refund"))) == ["INBOX"]
