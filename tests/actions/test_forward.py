import base64
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from email.utils import formatdate

import dkim
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from msgspec.structs import replace

from support.mail import mail

TO_ACCOUNTS = "{forward: accounts@example.com, keep: false}"
TO_BOTH = "{forward: [accounts@example.com, boss@example.com], keep: false}"
ATTACHED = "{forward: {to: accounts@example.com, attach: true}}"


def test_a_forward_is_the_message_with_headers_in_front(start, billing, relay):
    raw = mail(body=".\nsmörgås")
    outcome = start("{forward: accounts@example.com}").forward(billing(raw))
    assert outcome == (False, True, ["forwarded to accounts@example.com"])
    (sent,) = relay.mail
    assert (sent.sender, sent.recipients) == ("customer@example.net", ["accounts@example.com"])
    assert sent.content.endswith(raw)


def test_an_mbox_separator_does_not_push_the_headers_into_the_body(start, billing, relay):
    raw = b"From customer@example.net Mon Jan  4 10:00:00 2027\r\n" + mail(body="From me")
    start(TO_ACCOUNTS).forward(billing(raw))
    assert relay.mail[0].content.endswith(b"\r\nX-Mailbox-Line: " + raw)


@pytest.mark.parametrize("route", [TO_ACCOUNTS, ATTACHED])
def test_a_dkim_signature_survives(start, billing, relay, route):
    key = rsa.generate_private_key(65537, 2048)
    pem, der = serialization.Encoding.PEM, serialization.Encoding.DER
    private = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(der, serialization.PublicFormat.SubjectPublicKeyInfo)
    raw = mail("Two  spaces\n\tand a fold", ".dot\ntrailing  \nsmörgås\n\n")
    raw = dkim.sign(raw, b"s", b"example.net", private, canonicalize=(b"simple", b"simple")) + raw

    def verifies(content):
        return dkim.verify(content, dnsfunc=lambda *_, **__: b"p=" + base64.b64encode(public))

    start(route).forward(billing(raw))
    content = relay.mail[0].content
    if route == ATTACHED:
        part = content.split(b"\r\n--" + relay.mail[0].message.get_boundary().encode())[2]
        content = part.partition(b"\r\n\r\n")[2]
    assert verifies(content)
    assert not verifies(content.replace(b"trailing  ", b"trailing"))


def test_an_attached_forward_is_from_us(start, billing, relay):
    start(ATTACHED).forward(billing(mail("=?utf-8?q?Gr=C3=BC=C3=9Fe=0D=0ABcc:_x@example.net?=")))
    (sent,) = relay.mail
    assert sent.sender == sent.message["From"] == "support@example.org"
    assert sent.message["Subject"] == "Fwd: Grüße Bcc: x@example.net"
    assert "Bcc" not in sent.message
    (attached,) = sent.message.iter_attachments()
    assert attached.get_content()["From"] == "customer@example.net"


@pytest.mark.parametrize(
    "setting", ["listen: imaps://us@example.org@127.0.0.1:1", "accept: ['*', us@example.org]"]
)
def test_so_is_one_of_stored_mail_that_has_no_delivered_to(start, billing, relay, setting):
    message = billing(mail(), waited=1)
    start(ATTACHED, setting).forward(
        replace(message, envelope=replace(message.envelope, recipients=()))
    )
    assert relay.mail[0].sender == relay.mail[0].message["From"] == "us@example.org"


@pytest.mark.parametrize("attach", ["true", "false"])
def test_the_sender_can_be_set_but_a_null_sender_stays_null(start, billing, relay, attach):
    actions = start(f"{{forward: {{to: a@example.com, sender: us@example.org, attach: {attach}}}}}")
    actions.forward(billing(mail()))
    actions.forward(billing(mail(), sender=""))
    assert [sent.sender for sent in relay.mail] == ["us@example.org", ""]


def test_a_retry_after_a_restart_goes_only_to_those_who_were_missed(start, billing, relay):
    raw = mail()
    relay.refusals = {"boss@example.com": "451 4.3.0 Later"}
    assert start(TO_BOTH).forward(billing(raw)).retry
    relay.refusals = {}
    outcome = start(TO_BOTH).forward(billing(b"Received: by another hop\r\n" + raw))
    assert (outcome.retry, outcome.keep) == (False, False)
    assert [sent.recipients for sent in relay.mail] == [
        ["accounts@example.com"],
        ["boss@example.com"],
    ]


def test_copies_that_arrive_at_once_are_forwarded_once(start, billing, relay, tmp_path):
    workers, message = [start(TO_ACCOUNTS), start(TO_ACCOUNTS)] * 4, billing(mail())
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda actions: actions.forward(message)[:2], workers))
    assert (outcomes, len(relay.mail)) == ([(False, False)] * 8, 1)
    assert not list(tmp_path.glob("var/forwarding*"))


def test_the_bounce_of_a_forward_is_kept_since_it_holds_the_only_copy(start, billing):
    assert start(TO_ACCOUNTS).forward(billing(mail(), sender="")).keep


def test_mail_is_not_forwarded_to_an_address_that_passed_it_on_to_us(start, billing, relay):
    raw = mail(headers={"Delivered-To": "Accounts@example.com"})
    assert start(TO_ACCOUNTS).forward(billing(raw)).keep
    assert relay.mail == []


def test_a_reused_message_id_does_not_hide_another_message(start, billing, relay):
    actions = start(TO_ACCOUNTS)
    for body in ("first", "second"):
        actions.forward(billing(mail(body=body, headers={"Message-ID": "<same@example.net>"})))
    assert len(relay.mail) == 2


def test_a_twin_without_a_message_id_is_kept_rather_than_dropped(start, billing):
    actions, raw = start(TO_ACCOUNTS), mail(headers={"Message-ID": None})
    assert [actions.forward(billing(raw)).keep for _ in range(2)] == [False, True]


@pytest.mark.parametrize("refused", ["boss@example.com", "DATA"])
def test_a_refused_forward_keeps_a_copy_and_bounces_nothing(start, billing, relay, refused):
    relay.refusals = {refused: "550 5.1.1 No"}
    retry, keep, notes = start(TO_BOTH).forward(billing(mail()))
    assert (retry, keep) == (False, True)
    assert "not forwarded to boss@example.com: 550 5.1.1 No" in notes


def test_a_dead_relay_defers_for_a_day_and_then_the_copy_is_kept(
    start, billing, relay, monkeypatch
):
    actions, message, now = start(TO_ACCOUNTS), billing(mail()), time.time()
    relay.stop()
    outcomes = []
    for hours in (0, 23, 25):
        monkeypatch.setattr(time, "time", lambda hours=hours: now + hours * 3600)
        outcomes.append(actions.forward(message)[:2])
    assert outcomes == [(True, True), (True, True), (False, True)]


def test_nothing_is_forwarded_that_the_journal_could_not_record(start, billing, relay, tmp_path):
    actions = start(TO_ACCOUNTS)
    actions.forward(billing(mail()))
    with closing(sqlite3.connect(tmp_path / "var/journal.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert actions.forward(billing(mail())).retry
    assert len(relay.mail) == 1


def test_a_damaged_journal_defers_for_a_day_and_then_the_copy_is_kept(start, billing, tmp_path):
    (tmp_path / "var").mkdir()
    (tmp_path / "var/journal.sqlite").write_text("not a database\n" * 100)
    stamps = (f"by mx; {formatdate(time.time() - hours * 3600)}" for hours in (23, 25))
    messages = (billing(mail(headers={"Received": stamp})) for stamp in stamps)
    outcomes = [start(TO_ACCOUNTS).forward(message)[:2] for message in messages]
    assert outcomes == [(True, True), (False, True)]


@pytest.mark.parametrize("attach", ["true", "false"])
def test_a_ring_of_forwards_stops_at_its_last_member(start, billing, relay, attach):
    raw, kept = mail(), []
    for here, onward in ("ab", "bc", "ca"):
        route = f"{{forward: {{to: {onward}@Example.com, attach: {attach}}}, keep: false}}"
        outcome = start(route, state=here).forward(billing(raw, to=f"{here}@example.com"))
        raw = relay.mail[-1].content
        kept.append(outcome.keep)
    assert kept == [False, False, True]
    assert outcome.notes == ["not forwarded to a@Example.com: a loop"]


def test_a_forward_has_its_own_threshold(start, billing, relay):
    own = start("{forward: {to: a@example.com, min_confidence: 0.5}, min_confidence: 0.9}")
    inherited = start("{forward: a@example.com, min_confidence: 0.9, keep: false}")
    assert inherited.forward(billing(mail(), sure=0.85)) == (False, True, [])
    assert own.forward(billing(mail(), sure=0.5)).notes == ["forwarded to a@example.com"]


def test_a_preview_sends_nothing(start, billing, relay):
    actions = start("{forward: a@example.com, reply: {template: thanks.txt, from: us@example.org}}")
    assert actions.preview(billing(mail())) == [
        "would forward to a@example.com",
        "would reply with thanks.txt",
    ]
    assert actions.preview(billing(mail(), sender=""))[1] == "would not reply: no envelope sender"
    assert relay.mail == []
    assert actions.reply(billing(mail())) == ["replied with thanks.txt"]
