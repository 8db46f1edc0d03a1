"""Delivery to a real Dovecot, with and without the files of deploy/dovecot/."""

import smtplib
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from kitcat_mail.config import Endpoint
from kitcat_mail.daemon.actions.next_hop import NextHop
from kitcat_mail.daemon.envelope import Envelope
from support.dovecot import QUOTA, Dovecot, SortingDovecot
from support.mail import mail
from support.sink import Sink

BY_SUBADDRESS = "lmtp_save_to_detail_mailbox = yes\nlda_mailbox_autocreate = yes"
_users = (f"user{number}@example.org" for number in count())


@pytest.fixture(scope="module")
def dovecot():
    with SortingDovecot(settings=QUOTA) as server:
        yield server


@pytest.fixture
def user():
    return next(_users)


def deliver(url, to, folder, content=None, sender="customer@example.net", **options):
    with closing(NextHop(Endpoint.parse(url, Path()), **options)) as hop:
        replies = hop.deliver(Envelope(sender, tuple(to), time.time()), content or mail(), folder)
    return [reply.code for reply in replies]


@pytest.mark.parametrize(
    ("folder", "shown"),
    [
        (None, "INBOX"),
        ("Finance/Past due", "Finance/Past due"),
        ("Entwürfe & 請求書のフォルダーの長い名前", "Entwürfe & 請求書のフォルダーの長い名前"),
        ('say "${0}" =?utf-8?q?x?=', 'say "${0}" =?utf-8?q?x?='),
        ("comp.graphics", "comp/graphics"),
        ("Inbox", "INBOX"),
        ("Inbox/Later", "INBOX/Later"),
    ],
)
def test_mail_lands_in_the_folder_unchanged(dovecot, user, folder, shown):
    content = mail(body=".\n..\n.leading dot\nsmörgås")
    assert deliver(dovecot.url, [user], folder, content) == [250]
    ((name, (stored,)),) = dovecot.mail(user).items()
    assert name == shown
    assert stored.endswith(content)
    assert f"Delivered-To: {user}\r\n".encode() in stored


def test_a_dotted_folder_that_exists_is_used(user):
    with SortingDovecot(settings="mail_location = sdbox:~/mail") as dovecot:
        with dovecot.login(user) as client:
            client.create_folder("v1.2")
        deliver(dovecot.url, [user], "v1.2")
        assert list(dovecot.mail(user)) == ["v1.2"]


def test_a_site_whose_separator_is_a_dot_gets_nested_folders_too(user):
    with SortingDovecot(separator=".") as dovecot:
        deliver(dovecot.url, [user], "Finance/Billing")
        assert list(dovecot.mail(user)) == ["Finance.Billing"]
        with dovecot.login(user) as client:
            assert "Finance.Billing" in [name for *_, name in client.list_sub_folders()]


def test_each_recipient_gets_dovecots_own_answer(dovecot, user):
    full, large = next(_users), mail(body="words in a line\n" * 2000)
    assert deliver(dovecot.url, [full], None, large) == [250]
    assert deliver(dovecot.url, [full, "a@b@", user], "Billing", large) == [552, 501, 250]
    assert list(dovecot.mail(user)) == ["Billing"]


def test_the_users_own_sieve_script_comes_first(dovecot, user):
    deliver(dovecot.url, [user], None)
    script = 'require ["fileinto", "mailbox"]; fileinto :create "Mine";'
    (dovecot.maildir(user).parent / ".dovecot.sieve").write_text(script)
    deliver(dovecot.url, [user], "Billing")
    assert sorted(dovecot.mail(user)) == ["INBOX", "Mine"]


@pytest.mark.parametrize("prefix", ["", "INBOX."])
def test_the_sites_own_folder_names_hold_in_the_users_script(user, prefix):
    settings = f"namespace inbox {{\nprefix = {prefix}\n}}"
    with SortingDovecot(separator=".", settings=settings) as site:
        deliver(site.url, [user], "Finance/Billing")
        script = f'require ["fileinto", "mailbox"]; fileinto :create "{prefix}Lists.Python";'
        (site.maildir(user).parent / ".dovecot.sieve").write_text(script)
        deliver(site.url, [user], "Finance/Billing")
        assert sorted(site.mail(user)) == [f"{prefix}Finance.Billing", f"{prefix}Lists.Python"]


def test_a_site_with_public_folders_and_a_location_of_its_own_gets_its_mail(user):
    settings = (
        "namespace inbox {\nlocation = maildir:~/Private\n}\n"
        "namespace all {\ntype = public\nseparator = .\nprefix = Public.\n"
        "location = maildir:~/All\n}"
    )
    with SortingDovecot(separator=".", settings=settings) as site:
        assert deliver(site.url, [user], "Finance/Billing") == [250]
        assert list(site.mail(user)) == ["Finance.Billing"]


@pytest.mark.parametrize("end", [b"\n.\n", b"\r\n.\n", b"\n.\r\n", b"\r.\r", b"\r\n.\r\n"])
def test_no_line_in_a_message_can_start_a_second_one(dovecot, user, end):
    victim = next(_users)
    smuggled = f"MAIL FROM:<a@example.net>\r\nRCPT TO:<{victim}>\r\nDATA\r\n\r\nsecond\r\n"
    assert deliver(dovecot.url, [user], None, mail() + end + smuggled.encode()) == [250]
    assert dovecot.mail(user)["INBOX"][0].endswith(smuggled.encode())
    assert dovecot.mail(victim) == {}


def test_addresses_beyond_ascii_reach_a_dovecot_that_lacks_smtputf8(dovecot):
    assert deliver(dovecot.url, ["a@bücher.example"], "Billing", sender="jörg@example.net") == [250]
    assert list(dovecot.mail("a@xn--bcher-kva.example")) == ["Billing"]


def test_deliver_to_takes_one_copy_for_all_recipients(dovecot, user):
    both = ["a@example.org", "b@example.org"]
    assert deliver(dovecot.url, both, None, deliver_to=user) == [250, 250]
    assert deliver(dovecot.url, [], None, deliver_to=user) == [250]
    assert len(dovecot.mail(user)["INBOX"]) == 2
    assert deliver(dovecot.url, [], None) == [451]


def test_a_deliver_to_that_the_server_does_not_know_bounces_nothing(user):
    with Sink() as sink:
        sink.refusals = {"suport": "550 5.1.1 User doesn't exist", "full": "552 5.2.2 Over quota"}
        assert deliver(sink.url, [user], None, deliver_to="suport") == [451]
        assert deliver(sink.url, [user], None, deliver_to="full") == [552]


def test_a_stranger_cannot_choose_a_folder_at_dovecots_ordinary_door(dovecot, user):
    with smtplib.LMTP("127.0.0.1", dovecot.lmtp_port, "client.example.net") as client:
        client.sendmail("a@example.net", [user], mail(headers={"X-KitCat-Folder": "Trusted"}))
    assert list(dovecot.mail(user)) == ["INBOX"]


def test_without_the_snippet_a_subaddress_names_the_folder(user, caplog):
    with Dovecot(settings=BY_SUBADDRESS) as plain:
        url = f"lmtp://127.0.0.1:{plain.lmtp_port}"
        for folder in ("Billing", "Finance/Past due", "Entwürfe"):
            assert deliver(url, [user], folder) == [250]
        assert sorted(plain.mail(user)) == ["Billing", "Finance/Past due", "INBOX"]
    assert caplog.text.count("lmtp_save_to_detail_mailbox = yes") == 1


@pytest.mark.parametrize(
    "settings", ["", "recipient_delimiter =\nauth_username_chars = userxamplog0123456789.@"]
)
def test_a_dovecot_that_ignores_or_refuses_subaddresses_still_gets_the_mail(user, settings):
    with Dovecot(settings=settings) as plain:
        assert deliver(f"lmtp+unix:{plain.lmtp_socket}", [user], "Billing") == [250]
        ((name, (stored,)),) = plain.mail(user).items()
    assert name == "INBOX"
    assert b"X-KitCat-Folder: Billing\r\n" in stored
