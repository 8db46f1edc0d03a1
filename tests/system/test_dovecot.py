"""The files of deploy/dovecot/ at sites that differ from the usual one."""

import re
import smtplib

import pytest

from support.dovecot import SortingDovecot
from support.mail import mail
from support.servers import deployed

USER = "support@example.org"


def folders_after(dovecot, *wanted):
    with dovecot, smtplib.LMTP(dovecot.url.removeprefix("lmtp+unix:")) as client:
        for folder in wanted:
            client.sendmail("a@example.net", USER, b"X-KitCat-Folder: %b\r\n%b" % (folder, mail()))
        return sorted(dovecot.mail(USER))


@pytest.mark.parametrize("separator", "./")
def test_a_folder_may_have_the_name_of_our_namespace(separator):
    dovecot = SortingDovecot(separator=separator)
    found = folders_after(dovecot, b"Bugs", b"kitcat-mail", b"kitcat-mail/Bugs")
    assert found == ["Bugs", "kitcat-mail", f"kitcat-mail{separator}Bugs"]


def test_without_our_namespace_the_script_makes_no_folder_of_its_name():
    dovecot = SortingDovecot()
    dovecot.config.write_text(dovecot.config.read_text().replace("disabled=no", "disabled=yes"))
    assert folders_after(dovecot, b"Finance/Billing") == ["Finance/Billing"]


def test_reading_the_snippet_again_takes_in_what_local_conf_sets():
    dovecot = SortingDovecot(separator=".")
    (line,) = re.findall(r"!include_try .*", deployed("dovecot/95-kitcat-mail.conf"))
    changes = {"/etc/dovecot": dovecot.root, "user = kitcat-mail": "user = root"}
    snippet = dovecot.root / line.split()[1]
    snippet.parent.mkdir()
    snippet.write_text(deployed("dovecot/95-kitcat-mail.conf", changes))
    with dovecot.config.open("a") as config:
        config.write(f"namespace inbox {{\nprefix = INBOX.\nlocation = maildir:~/Own\n}}\n{line}\n")
    assert folders_after(dovecot, b"Finance/Billing") == ["INBOX.Finance.Billing"]
