import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kitcat_mail import config
from kitcat_mail.daemon.actions import check_templates
from kitcat_mail.errors import KitcatError
from support.mail import mail
from support.servers import Redis


def route(more="", template="thanks.txt"):
    return f"{{reply: {{template: {template}, from: Süpport <support@example.org>, {more}}}}}"


@pytest.fixture(params=["sqlite", "redis"])
def limited(request, start, monkeypatch):
    """Starts a daemon with a limit of three an hour. With Redis, each has a journal of its own."""
    if request.param == "sqlite":
        yield lambda name: start(route(), "replies: {per_hour: 3}")
        return
    monkeypatch.setenv("SECRET", "sesame")
    with Redis("--requirepass", "sesame") as redis:
        more = f"replies: {{per_hour: 3, redis: '{redis.url}', redis_password: {{env: SECRET}}}}"
        yield lambda name: start(route(), more, state=name)


def test_a_reply_follows_rfc_3834(start, billing, relay):
    headers = {"Message-ID": "<2@x>", "References": "<1@x>", "Reply-To": "other@example.net"}
    raw = mail("Grüße", "my card number", sender="author@example.net", headers=headers)
    assert start(route()).reply(billing(raw)) == ["replied with thanks.txt"]
    (sent,) = relay.mail
    assert (sent.sender, sent.recipients) == ("", ["customer@example.net"])
    expected = {
        "From": "Süpport <support@example.org>",
        "To": "customer@example.net",
        "Subject": "Re: Grüße",
        "Auto-Submitted": "auto-replied",
        "In-Reply-To": "<2@x>",
        "References": "<1@x> <2@x>",
    }
    assert {name: sent.message[name] for name in expected} == expected
    assert sent.message.get_content() == "Thank you for “Grüße”.\r\n"
    assert sent.content.isascii()


def test_the_sender_the_subject_and_reply_to_are_options(start, billing, relay):
    options = "sender: bounces@example.org, use_reply_to: true, subject: 'About {{ category }}'"
    start(route(options)).reply(billing(mail(headers={"Reply-To": "A <a@example.net>, b@b.net"})))
    (sent,) = relay.mail
    assert (sent.sender, sent.recipients) == ("bounces@example.org", ["a@example.net"])
    assert sent.message["Subject"] == "About billing"


@pytest.mark.parametrize(
    "subject",
    [
        "=?utf-8?q?hi=0D=0ABcc:_victim@example.com=0D=0A=0D=0A.=0D=0A?=",
        "=?utf-8?q?=3D=3Futf-8=3Fq=3F=3D0D=3D0ABcc:=5Fvictim@example.com=3F=3D?=",
        "hi\u2028Bcc: victim@example.com\x85\x00",
        "{{ 7 * 7 }} {% include '/etc/passwd' %}",
        "x" * 80_000,
    ],
    ids=range(5),
)
def test_a_subject_stays_one_line_of_text(start, billing, relay, subject):
    start(route()).reply(billing(mail(subject)))
    (sent,) = relay.mail
    assert "Bcc" not in sent.message
    assert sent.message["Subject"].isprintable()
    assert sent.message.get_content().count("\n") == 1
    assert "49" not in sent.message.get_content()
    assert max(map(len, sent.content.splitlines())) < 998


def test_a_reply_needs_more_confidence_than_filing(start, billing):
    assert start(route()).reply(billing(mail(), sure=0.94)) == []
    assert start(route(), "min_confidence: 0.99").reply(billing(mail(), sure=0.98)) == []
    notes = start(route("min_confidence: 0.9")).reply(billing(mail(), sure=0.9))
    assert notes == ["replied with thanks.txt"]


def test_accept_says_which_addresses_are_ours(start, billing):
    to_alias = billing(mail(to="help@example.org"))
    assert start(route(), "accept: ['*']").reply(to_alias) == [
        "not replied: we are not in To or Cc"
    ]
    assert start(route(), "accept: ['*', '*@example.org']").reply(to_alias)[0].startswith("replied")


def test_one_reply_for_each_sender_whichever_daemon_and_however_many_at_once(
    limited, billing, relay
):
    daemons = [limited("a"), limited("b")] * 4
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda actions: actions.reply(billing(mail())), daemons))
    notes = limited("c").reply(billing(mail(), sender="CUSTOMER@example.net"))
    assert notes == ["not replied: this sender has had the reply"]
    assert len(relay.mail) == 1


def test_senders_that_keep_changing_meet_the_hourly_limit(limited, billing, relay):
    for number in range(5):
        notes = limited(f"d{number}").reply(billing(mail(), sender=f"ticket{number}@example.net"))
    assert notes == ["not replied: the limit of 'replies: per_hour' is reached"]
    assert len(relay.mail) == 3


def test_a_reply_that_was_not_sent_does_not_count(limited, billing, relay):
    actions = limited("a")
    relay.refusals = {"DATA": "451 4.3.0 Later"}
    for _ in range(4):
        assert actions.reply(billing(mail())) == ["not replied: 451 4.3.0 Later"]
    relay.refusals = {}
    assert actions.reply(billing(mail())) == ["replied with thanks.txt"]


def test_a_refusal_does_not_bring_the_sender_into_the_log(start, billing, relay):
    relay.refusals = {"customer@example.net": "550 5.1.1 <customer@example.net>: unknown"}
    assert start(route()).reply(billing(mail())) == ["not replied: 550 5.1.1 <the sender>: unknown"]


def test_the_limit_is_for_each_template_and_ends_after_seven_days(
    start, billing, relay, tmp_path, monkeypatch
):
    (tmp_path / "other.txt").write_text("Other.")
    now = time.time()
    for days, template in [(0, "thanks"), (0, "other"), (6.9, "thanks"), (7.1, "thanks")]:
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86400)
        start(route(template=f"{template}.txt")).reply(billing(mail()))
    assert [sent.message.get_content()[:5] for sent in relay.mail] == ["Thank", "Other", "Thank"]


def test_no_reply_while_redis_is_down_and_replies_again_when_it_is_back(start, billing, relay):
    with Redis() as redis:
        actions = start(route(), f"replies: {{redis: '{redis.url}'}}")
        actions.reply(billing(mail(), sender="first@example.net"))
        redis.stop()
        assert actions.reply(billing(mail()))[0].startswith("not replied")
        redis.start()
        actions.reply(billing(mail()))
    assert [sent.recipients[0] for sent in relay.mail] == [
        "first@example.net",
        "customer@example.net",
    ]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (b"Hello\n{{ subjet }}", r"t.txt:2: unknown variable 'subjet' \(did you mean 'subject'"),
        (b"{% if subject == 'x' %}{{ body }}{% endif %}", "unknown variable 'body'"),
        (b"Hello\n{% if %}", "t.txt:2: "),
        (b"{{ subject.__class__.__mro__ }}", "unsafe"),
        (b"{% include 'config.yaml' %}", "no loader"),
        (b"Gr\xfc\xdfe", "not UTF-8"),
        (b" \n", "is empty"),
        (None, "cannot read the reply template"),
    ],
)
def test_a_mistake_in_a_template_is_found_before_any_mail(tmp_path, text, problem):
    if text:
        (tmp_path / "t.txt").write_bytes(text)
    path = tmp_path / "config.yaml"
    path.write_text(f"relay: smtp://127.0.0.1:1\nroutes:\n  billing: {route(template='t.txt')}")
    with pytest.raises(KitcatError, match=problem):
        check_templates(config.load(path))


def test_a_template_saved_on_windows_gives_the_same_reply(start, billing, relay, tmp_path):
    (tmp_path / "t.txt").write_bytes("\ufeffHello,\r\n.\r\n{{ sender }}\r\n".encode())
    start(route(template="t.txt")).reply(billing(mail()))
    assert relay.mail[0].message.get_content() == "Hello,\r\n.\r\ncustomer@example.net\r\n"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("replies: {redis: 'redis://:secret@127.0.0.1'}", "as 'redis_password'"),
        ("replies: {redis: 'redis://127.0.0.1:port'}", "the URL in 'replies: redis' is wrong"),
        ("mailboxes: {a: {relay: 'smtp://us@mail.example'}}", "takes both"),
        (
            "mailboxes: {a: {relay: {url: 'smtp://u@a.test', password: {env: A}, starttls: no}}}",
            "in the clear",
        ),
    ],
)
def test_unsafe_or_wrong_settings_are_refused(start, settings, problem):
    with pytest.raises(KitcatError, match=problem) as refusal:
        start(route(), settings)
    assert "secret" not in str(refusal.value)
