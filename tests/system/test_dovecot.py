"""The files of deploy/dovecot/ at sites that differ from the usual one."""

import shutil
import smtplib
import subprocess

import pytest

from support.dovecot import Dovecot, SortingDovecot, is_2_4
from support.folders import write
from support.mail import mail
from support.servers import DEPLOY, deployed

USER = "support@example.org"
AS_SHIPPED = {}
PUBLIC = "namespace all {{\ntype = public\nseparator = .\nprefix = {}\nlocation = maildir:~/All\n}}"


def with_prefix(prefix):
    return f"namespace inbox {{\nprefix = {prefix}\n}}\n"


def folders_after(dovecot, *wanted, existing=()):
    """The folders in which a client sees mail, once a message has asked for each of `wanted`."""
    with dovecot, smtplib.LMTP(dovecot.url.removeprefix("lmtp+unix:")) as client:
        with dovecot.login(USER) as owner:
            for folder in existing:
                owner.create_folder(folder)
        for folder in wanted:
            header = f"X-KitCat-Folder: {folder}\r\n".encode()
            client.sendmail("a@example.net", USER, header + mail())
        return sorted(dovecot.mail(USER))


def install(dovecot):
    """Run deploy/dovecot/install on a test's own Dovecot, whose root stands for /etc/dovecot."""
    checkout, here = dovecot.root / "checkout", {"/etc/dovecot": dovecot.root}
    shutil.copytree(DEPLOY / "dovecot", checkout, dirs_exist_ok=True)
    tools = {tool: f"{tool} -c {dovecot.config}" for tool in ("doveadm", "sievec")}
    (checkout / "install").write_text(deployed("dovecot/install", tools | here))
    for name in ("95-kitcat-mail.conf", "2.4/95-kitcat-mail.conf"):
        changes = here | {"user = kitcat-mail": "user = root"}
        (checkout / name).write_text(deployed(f"dovecot/{name}", changes))
    dovecot.url = f"lmtp+unix:{dovecot.root}/run/lmtp-kitcat-mail"
    return subprocess.run([checkout / "install", USER], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("separator", "settings", "shown"),
    [
        (".", "", "Parent.Child"),
        ("/", "", "Parent/Child"),
        ("/", with_prefix("My/"), "My/Parent/Child"),
        (".", with_prefix("INBOX.") + PUBLIC.format(""), "INBOX.Parent.Child"),
        (".", PUBLIC.format("Old.").replace("public", "private"), "Parent.Child"),
    ],
)
def test_the_installer_finds_how_folders_are_named(separator, settings, shown):
    dovecot = Dovecot(separator=separator, settings=settings)
    dovecot.start()
    try:
        assert f"such as {shown}." in install(dovecot).stdout
    finally:
        dovecot.stop()
    assert shown in folders_after(dovecot, "Parent/Child")


def test_the_installer_replaces_an_earlier_snippet_and_may_be_run_again():
    with Dovecot() as dovecot:
        earlier = write(dovecot.root / "conf.d/95-kitcat-mail.conf", b"# edited\n")
        assert install(dovecot).returncode == 0
        assert not earlier.exists()
        assert (dovecot.root / "kitcat-mail.conf~").read_text() == "# edited\n"
        assert install(dovecot).returncode == 0
        assert dovecot.config.read_text().count("!include kitcat-mail.conf") == 1


def test_the_installer_changes_nothing_unless_dovecot_answers():
    with Dovecot() as dovecot:
        dovecot.stop()
        result = install(dovecot)
        assert result.returncode == 1 and "does not say how the folders" in result.stderr
        assert "kitcat-mail.conf" not in dovecot.config.read_text()
        assert not any(dovecot.root.glob("kitcat-mail.*"))


def test_a_wrong_separator_leaves_only_new_nested_folders_in_the_inbox():
    dovecot = SortingDovecot(separator="/", script=AS_SHIPPED)
    found = folders_after(dovecot, "Bugs", "Finance/Billing", "A/B", existing=["Finance/Billing"])
    assert found == ["Bugs", "Finance/Billing", "INBOX"]


@pytest.mark.parametrize("separator", "./")
def test_a_prefix_of_inbox_needs_no_setting(separator):
    settings = with_prefix(f"INBOX{separator}")
    dovecot = SortingDovecot(separator=separator, settings=settings, script=AS_SHIPPED)
    found = folders_after(dovecot, "Finance/Billing", "Inbox", "Inbox/Later")
    expected = ["INBOX", "INBOX/Finance/Billing", "INBOX/INBOX/Later"]
    assert found == [name.replace("/", separator) for name in expected]


@pytest.mark.parametrize(("script", "shown"), [({}, "INBOX"), ({"prefix": "My/"}, "My/Bugs")])
def test_another_prefix_is_a_setting(script, shown):
    dovecot = SortingDovecot(settings=with_prefix("My/"), script=script)
    assert shown in folders_after(dovecot, "Bugs")


@pytest.mark.parametrize("separator", ".~")
def test_folders_nest_where_only_the_index_holds_their_names(separator):
    settings = "mail_location = sdbox:~/mail:LAYOUT=index"
    dovecot = SortingDovecot(separator=separator, settings=settings)
    wanted = ["/".join("abcdefgh"[:levels]) for levels in range(1, 9)]
    assert folders_after(dovecot, *wanted) == [name.replace("/", separator) for name in wanted]


def test_mail_goes_to_the_location_that_the_userdb_gives():
    dovecot = SortingDovecot(separator=".")
    field = "\nnamespace/inbox/mail_path = " if is_2_4() else " namespace/inbox/location=maildir:"
    home = "home/%{user}" if is_2_4() else "home/%u"
    dovecot.config.write_text(dovecot.config.read_text().replace(home, f"{home}{field}~/Own"))
    with dovecot:
        with smtplib.LMTP(dovecot.url.removeprefix("lmtp+unix:")) as client:
            client.sendmail("a@example.net", USER, b"X-KitCat-Folder: A/B\r\n" + mail())
        assert list(dovecot.mail(USER)) == ["A.B"]
        assert dovecot.maildir(USER).with_name("Own").joinpath(".A.B").is_dir()


def test_a_private_folder_comes_before_a_public_one_of_its_name():
    dovecot = SortingDovecot(separator=".", settings=with_prefix("INBOX.") + PUBLIC.format(""))
    found = folders_after(dovecot, "Bugs", "News", existing=["Bugs", "INBOX.Bugs", "News"])
    assert found == ["INBOX.Bugs", "News"]


def test_a_route_may_name_a_public_folder():
    dovecot = SortingDovecot(separator=".", settings=PUBLIC.format("All."), script=AS_SHIPPED)
    assert folders_after(dovecot, "All/News", existing=["All.News"]) == ["All.News"]
