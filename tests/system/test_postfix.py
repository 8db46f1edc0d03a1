"""Real Postfix, kitcat-mail and real Dovecot, set up from the files in deploy/."""

from kitcat_mail.store.sources import read_messages
from support.cli import run
from support.dovecot import QUOTA
from support.mail import EXAMPLES, mail

SUPPORT, SALES, ALICE = "support@example.org", "sales@example.org", "alice@example.org"
EVERYTHING = {
    "billing": {
        "folder": "Finance/Billing",
        "forward": "accounts@example.com",
        "reply": {"template": "thanks.txt", "from": SUPPORT},
    }
}


def counts(site, user):
    return {folder: len(messages) for folder, messages in site.dovecot.mail(user).items()}


def test_one_line_turns_it_on_for_one_address_and_removing_it_turns_it_off(site):
    site = site()
    raw = mail(body="A refund, please.\n.\nThanks")
    site.postfix.send(raw, [SUPPORT, ALICE])
    site.postfix.send(mail(), ["support+tag@example.org"])
    site.postfix.drain()
    assert counts(site, SUPPORT) == {"billing": 1, "INBOX": 1}
    (sorted_copy,) = site.dovecot.mail(SUPPORT)["billing"]
    assert sorted_copy.startswith(b"Return-Path: <customer@example.net>\r\n")
    assert sorted_copy.count(b"Return-Path") == 1
    assert b"X-KitCat-Category: billing\r\n" in sorted_copy
    assert sorted_copy.endswith(raw)
    assert b"X-KitCat" not in site.dovecot.mail(ALICE)["INBOX"][0]

    site.daemon.stop()
    site.postfix.send(mail(body="Another refund"))
    site.postfix.wait_for_deferral("connect to 127.0.0.1")
    site.postfix.sort_only()
    site.postfix.reload()
    site.postfix.drain()
    assert counts(site, SUPPORT) == {"billing": 1, "INBOX": 2}


def test_several_recipients_and_names_beyond_ascii(site):
    site = site(addresses=[SUPPORT, SALES, "joerg@example.org"])
    raw = mail("Entwurf für März", sender="李雷@example.net", to="jörg@example.org")
    site.postfix.send(raw, [SUPPORT, "jörg@example.org", SALES], "李雷@example.net")
    site.postfix.drain()
    for user in (SUPPORT, SALES, "joerg@example.org"):
        assert counts(site, user) == {"Entwürfe": 1}
        assert site.dovecot.mail(user)["Entwürfe"][0].endswith(raw)
    assert site.outside.mail == []


def test_a_mailbox_that_dovecot_knows_by_a_bare_name(site):
    site = site()
    site.daemon.configure(deliver_to="support")
    site.daemon.wait_for_log("reloaded")
    site.postfix.send(mail(body="refund"))
    site.postfix.drain()
    assert counts(site, "support") == {"billing": 1}


def test_a_full_mailbox_bounces_for_its_owner_alone(site):
    site = site(addresses=[SUPPORT, SALES], dovecot_settings=QUOTA)
    large = "refund these words\n" * 1600
    site.postfix.send(mail(body=large), [SALES])
    site.postfix.drain()
    site.postfix.send(mail(body=large), [SALES, SUPPORT])
    site.postfix.drain()
    assert counts(site, SUPPORT) == counts(site, SALES) == {"billing": 1}
    (bounce,) = site.outside.mail
    assert bounce.content.count(b"Final-Recipient") == 1
    assert f"Final-Recipient: rfc822; {SALES}".encode() in bounce.content
    assert b"Status: 5.2.2" in bounce.content


def test_mail_waits_in_postfix_while_dovecot_or_the_daemon_is_down(site):
    site = site(routes=EVERYTHING)
    messages = [mail(body=f"Refund {number}") for number in range(30)]

    def send(batch):
        for raw in batch:
            site.postfix.send(raw)

    send(messages[:10])
    site.postfix.drain()
    site.dovecot.stop()
    send(messages[10:20])
    site.postfix.wait_for_deferral("Cannot use lmtp+unix:")
    site.daemon.stop()
    send(messages[20:])
    site.postfix.wait_for_deferral("connect to 127.0.0.1")
    site.dovecot.start()
    site.daemon.start()
    site.postfix.drain()

    stored = site.dovecot.mail(SUPPORT)["Finance/Billing"]
    forwards = [sent.content for sent in site.outside.mail if sent.sender]
    for copies in (stored, forwards):
        assert [sum(copy.endswith(raw) for copy in copies) for raw in messages] == [1] * 30
    (reply,) = [sent for sent in site.outside.mail if not sent.sender]
    assert reply.message["Auto-Submitted"] == "auto-replied"


def test_a_forward_to_an_address_that_leads_back_here_stops(site):
    site = site(addresses=[SUPPORT, SALES], routes={"billing": {"forward": [SALES, SUPPORT]}})
    site.postfix.send(mail(body="refund"))
    site.postfix.drain()
    assert counts(site, SUPPORT) == counts(site, SALES) == {"billing": 1}
    assert site.outside.mail == []


def test_the_content_filter_gives_mail_back_and_acts_only_for_its_address(site):
    site = site(content_filter=True, routes={"billing": {"forward": "accounts@example.com"}})
    raw = mail(body="A refund, please")
    site.postfix.send(raw, [SUPPORT, ALICE, "friend@example.com"])
    site.postfix.send(mail(body="refund"), [SALES])
    site.postfix.drain()
    (filtered,) = site.dovecot.mail(SUPPORT)["INBOX"]
    assert filtered.endswith(raw)
    assert filtered.count(b"X-KitCat-Category: billing\r\n") == 1
    assert b"X-KitCat-Folder: billing\r\n" in filtered
    assert b"X-KitCat-Folder" not in site.dovecot.mail(ALICE)["INBOX"][0]
    assert b"X-KitCat" not in site.dovecot.mail(SALES)["INBOX"][0]
    recipients = sorted(sent.recipients for sent in site.outside.mail)
    assert recipients == [["accounts@example.com"], ["friend@example.com"]]


def test_the_settings_for_outgoing_mail_do_not_touch_what_passes_the_filter(site):
    for_a_smarthost = f"""
smtp_tls_security_level = encrypt
smtp_tls_wrappermode = yes
smtp_generic_maps = inline:{{ {SUPPORT}=account@example.com }}
smtp_header_checks = regexp:{{ {{/^Subject:/ IGNORE}} }}
"""
    site, raw = site(content_filter=True, postfix_settings=for_a_smarthost), mail()
    site.postfix.send(raw)
    site.daemon.wait_for_log("delivered mailbox=support")
    site.postfix.drain()
    assert site.dovecot.mail(SUPPORT)["INBOX"][0].endswith(raw)


def test_the_timers_command_learns_from_dovecot_and_the_daemon_follows(site):
    site = site()
    with site.dovecot.login(SUPPORT) as client:
        for path in sorted((EXAMPLES / "mailbox").glob("*.mbox")):
            client.create_folder(f"Old/{path.stem}")
            for raw in read_messages(path):
                client.append(f"Old/{path.stem}", raw)
    run("train", "--config", site.daemon.config, "--unattended")
    site.daemon.wait_for_log("reloaded")
    site.postfix.send(next(iter(read_messages(path))).replace(b"\n", b"\r\n"))
    before = len(list(read_messages(path)))
    site.postfix.drain()
    assert counts(site, SUPPORT)[f"Old/{path.stem}"] == before + 1
