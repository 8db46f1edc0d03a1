"""Which mail draws a reply. Each case differs from an ordinary message in one thing."""

import time
from email.utils import formatdate

import pytest

from kitcat_mail.daemon.actions.guards import objection
from support.mail import mail

DAY = 86400
LONG_AGO = "Tue, 1 Jan 2002 10:00:00 +0000"


def objects(mail, target=None):
    return objection(mail, target or mail.envelope.sender, lambda a: a.endswith("@example.org"))


@pytest.mark.parametrize(
    "header",
    [
        "Auto-Submitted: auto-replied",
        "AUTO-SUBMITTED: Auto-Generated; owner-email=no",
        "Auto-Submitted: nope",
        "Auto-Submitted: no\r\nAuto-Submitted: auto-generated",
        "List-Id: <users.example.net>",
        "list-unsubscribe: <mailto:leave@example.net>",
        "Precedence: bulk",
        "Precedence:  List",
        "Precedence: junk",
        "X-Auto-Response-Suppress: OOF",
        "X-Autoreply: yes",
        "X-Autoresponder: Acme",
        "X-Loop: help@example.net",
        "X-Spam-Flag: YES",
        "X-Spam-Status: Yes, score=9.1",
        "X-Spam: Yes",
        "X-Spamd-Result: default: True [16.00 / 15.00]",
        "Authentication-Results: mx.example.org;\r\n dmarc=fail header.from=example.net",
        "Return-Path: <>",
        "Sender: users-bounces@example.net",
        "Content-Type: Multipart/Report; report-type=delivery-status; boundary=x",
        "Subject: Automatic reply: your question",
        "Subject: Delivery Status Notification (Failure)",
        "Subject: ***SPAM*** offer",
    ],
)
def test_a_header_rules_out_a_reply(billing, header):
    assert objects(billing(header.encode() + b"\r\n" + mail()))


@pytest.mark.parametrize(
    "header",
    [
        "Auto-Submitted: no",
        "Auto-Submitted: No (a person wrote this); reason=none",
        "Precedence: first-class",
        "X-Spam-Status: No, score=0.1 tests=BAYES_00",
        "X-Spam-Flag: NO",
        "Authentication-Results: mx.example.org; spf=pass; dkim=fail; dmarc=pass",
        "Subject: Automatic payment failed",
        "Subject: Undelivered parcel",
    ],
)
def test_a_header_that_only_looks_alike_does_not(billing, header):
    assert objects(billing(header.encode() + b"\r\n" + mail())) is None


@pytest.mark.parametrize(
    "name",
    [
        *["MAILER-DAEMON", "postmaster", "no-reply", "noreply2", "billing.do_not_reply"],
        *["owner-users", "users-request", "users-admin", "bounce+123", "listserv"],
    ],
)
def test_a_programs_address_draws_no_reply_from_the_envelope_or_from_the_header(billing, name):
    assert objects(billing(mail(), sender=f"{name}@example.net"))
    assert objects(billing(mail(sender=f"Someone <{name}@example.net>")))


@pytest.mark.parametrize("name", ["admin", "brownerd", "bouncer", "jörg", "o'brien+shop"])
def test_a_persons_address_does(billing, name):
    address = f"{name}@example.net"
    assert objects(billing(mail(sender=address), sender=address)) is None


@pytest.mark.parametrize(
    "sender",
    ["", "root", "boss@example.org", "victim%example.com@example.net", '"a@b"@example.net'],
)
def test_an_envelope_sender_that_cannot_safely_be_answered(billing, sender):
    assert objects(billing(mail(), sender=sender))


def test_a_null_sender_draws_no_reply_even_to_a_reply_to_address(billing):
    assert objects(billing(mail(), sender=""), "customer@example.net") == "no envelope sender"


def test_we_must_be_named_and_not_be_the_author(billing):
    assert objects(billing(mail(to="someone@example.com"))) == "we are not in To or Cc"
    assert objects(billing(mail(to="a@example.com", headers={"Cc": "Support@Example.org"}))) is None
    assert objects(billing(mail(sender="support@example.org"))) == "sent from our own address"


def test_our_own_contact_form_may_write_as_noreply(billing):
    form = billing(mail(sender="noreply@example.org"), sender="noreply@example.org")
    assert objects(form, "customer@example.net") is None
    assert objects(form, "no-reply@example.net")
    assert objects(billing(mail(sender="noreply@example.com")), "customer2@example.net")


def test_a_report_is_known_by_its_part_when_its_type_is_wrong(billing):
    body = "--x\nContent-Type: message/delivery-status\n\nStatus: 5.1.1\n--x--"
    raw = mail(body=body, headers={"Content-Type": "multipart/mixed; boundary=x"})
    assert objects(billing(raw)) == "it is a report"


def stamped(date, *ages):
    """A message whose Received headers, from the top, are so many days old."""
    stamps = (f"Received: by mx; {formatdate(time.time() - age * DAY)}\r\n" for age in ages)
    return "".join(stamps).encode() + mail(headers={"Date": date})


@pytest.mark.parametrize("date", [LONG_AGO, None, "yesterday"])
def test_a_wrong_clock_is_no_backlog_but_an_import_is(billing, date):
    assert objects(billing(stamped(date))) is None
    assert objects(billing(stamped(date, 0, 4))) is None  # it waited in a queue
    assert objects(billing(stamped(date, 0, 900))) is None  # the sender's own machine stamped it
    assert objects(billing(stamped(date, 30))) == "it is part of a backlog"
    assert objects(billing(stamped(date, 0, 30, 30))) == "it is part of a backlog"  # fetchmail


def test_old_mail_that_was_copied_into_the_source_is_a_backlog(billing):
    assert objects(billing(stamped(LONG_AGO), waited=1)) == "it is part of a backlog"
    assert objects(billing(stamped(LONG_AGO, 0), waited=1)) is None
    assert objects(billing(stamped(None), waited=1)) is None


def test_mail_that_waited_in_the_source_is_a_backlog(billing):
    assert objects(billing(mail(), waited=DAY / 2)) is None
    assert objects(billing(mail(), waited=2 * DAY)) == "it is part of a backlog"
