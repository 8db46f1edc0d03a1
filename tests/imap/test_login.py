import logging
from base64 import b64encode
from contextlib import closing

import pytest
import trustme

from kitcat_mail.config import Endpoint, Secret
from kitcat_mail.config.imap import Imap
from kitcat_mail.errors import KitcatError
from kitcat_mail.store.imap.source import open_account
from support.dovecot import PASSWORD, Dovecot
from support.imap import Owner
from support.servers import free_port

WRONG = 'wrong\\"hörse'
REFUSAL = "[AUTHENTICATIONFAILED] Authentication failed."


def inbox_of(url, **settings):
    with closing(open_account(url, Imap(**settings))) as account:
        return account.inbox().name


def failure(url, **settings):
    with pytest.raises(KitcatError) as raised:
        inbox_of(url, **settings)
    assert "\n" not in str(raised.value)
    return raised.value


def secure_url(owner, **options):
    return owner.url(scheme="imaps", port=owner.dovecot.imaps_port, **options)


@pytest.fixture
def far_away(monkeypatch):
    """Has our own Dovecot pass for a server on another machine."""
    monkeypatch.setattr(Endpoint, "is_loopback", False)


def test_a_url_and_the_variable_are_enough(owner):
    assert inbox_of(owner.url()) == "INBOX"


def test_a_server_without_sasl_gets_the_login_command(owner, tap, monkeypatch):
    tap.edit_response = lambda data: data.replace(b"AUTH=PLAIN", b"")
    assert inbox_of(owner.url(port=tap.port)) == "INBOX"
    assert tap.count("^LOGIN") == 1
    monkeypatch.setenv("KITCAT_IMAP_PASSWORD", "wrong")
    assert str(failure(owner.url(port=tap.port))).endswith(f"{owner.user}: {REFUSAL}")


def test_the_secret_may_come_from_a_file_or_a_command(owner, tmp_path, monkeypatch):
    monkeypatch.delenv("KITCAT_IMAP_PASSWORD")
    (file := tmp_path / "secret").write_text(f"{PASSWORD}\r\n")
    assert inbox_of(owner.url(), password=Secret(file=file)) == "INBOX"
    assert inbox_of(owner.url(), password=Secret(command=f"cat {file}")) == "INBOX"
    assert "KITCAT_IMAP_PASSWORD" in str(failure(owner.url()))


def test_a_token_logs_in_by_xoauth2(owner, tap):
    assert inbox_of(owner.url(port=tap.port), token=Secret(env="KITCAT_IMAP_PASSWORD")) == "INBOX"
    assert tap.count("^AUTHENTICATE XOAUTH2") == 1


def test_a_password_need_not_be_ascii(monkeypatch):
    monkeypatch.setattr("support.dovecot.PASSWORD", "pferd-über-zaun")
    monkeypatch.setenv("KITCAT_IMAP_PASSWORD", "pferd-über-zaun")
    with Dovecot() as dovecot:
        assert inbox_of(Owner(dovecot).url()) == "INBOX"


@pytest.mark.parametrize("kind", ["password", "token"])
def test_a_wrong_secret_is_named_as_the_cause_and_never_shown(owner, monkeypatch, caplog, kind):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("SECRET", WRONG)
    error = failure(owner.url(), **{kind: Secret(env="SECRET")})
    assert str(error) == f"127.0.0.1 refused the {kind} of {owner.user}: {REFUSAL}"
    assert "wrong" not in caplog.text
    assert "AUTHENTICATE" not in caplog.text


def test_a_server_that_repeats_the_secret_is_not_quoted(owner, tap, monkeypatch):
    monkeypatch.setenv("KITCAT_IMAP_PASSWORD", "wrong-horse")
    echo = b"wrong-horse or " + b64encode(f"\0{owner.user}\0wrong-horse".encode())
    tap.edit_response = lambda data: data.replace(b"Authentication failed.", echo)
    error = failure(owner.url(port=tap.port))
    assert str(error).endswith(f"of {owner.user}: [AUTHENTICATIONFAILED] *** or ***")
    assert error.__cause__ is None and error.__suppress_context__


def test_a_password_in_the_url_is_refused_unseen():
    said = str(failure(f"imap://me:hunter2@127.0.0.1:{free_port()}/INBOX"))
    assert "cannot stand in a URL" in said and "hunter2" not in said


def test_tls_works_from_the_start_and_by_starttls(owner, far_away):
    assert inbox_of(secure_url(owner), ca_file=owner.dovecot.ca_file) == "INBOX"
    assert inbox_of(owner.url(), ca_file=owner.dovecot.ca_file) == "INBOX"


def test_an_unknown_authority_is_refused(owner, far_away):
    for url in secure_url(owner), owner.url():
        assert "certificate of 127.0.0.1 port" in str(failure(url))
    assert f"user=<{owner.user}>" not in owner.dovecot.log


def test_a_certificate_for_another_host_is_refused(monkeypatch):
    issue = trustme.CA.issue_cert
    monkeypatch.setattr(trustme.CA, "issue_cert", lambda self, *_: issue(self, "other.example"))
    with Dovecot(tls=True) as dovecot:
        error = failure(secure_url(Owner(dovecot)), ca_file=dovecot.ca_file)
    assert "is not trusted: IP address mismatch" in str(error)


@pytest.mark.parametrize("server", ["bare"])
def test_no_password_goes_in_plain_text_beyond_loopback(owner, tap, far_away):
    assert "offers no STARTTLS" in str(failure(owner.url(port=tap.port)))
    assert set(tap.commands) <= {"CAPABILITY"}


def test_other_mistakes_name_their_cause(owner, tmp_path):
    owner.add("Support")
    assert "no folder 'Suport' (did you mean 'Support'?)" in str(failure(owner.url("Suport")))
    assert "Connection refused" in str(failure(owner.url(port=free_port())))
    assert "does not speak TLS" in str(failure(owner.url(scheme="imaps")))
    assert "write it as imaps://" in str(failure(owner.url(scheme="smtp")))
    missing = tmp_path / "ca.pem"
    assert f"ca_file {missing}: No such file" in str(failure(secure_url(owner), ca_file=missing))
