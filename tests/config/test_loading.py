"""What a configuration means, and what is said when it is wrong."""

import pytest

from kitcat_mail.config import Endpoint, Secret, load
from kitcat_mail.config.loader import salvage
from kitcat_mail.errors import FileError, KitcatError

WHOLE = """\
listen:
  - smtp://127.0.0.1:8025
  - maildir:incoming
accept: ["*@example.org"]
deliver: maildir:var/Maildir
relay: smtp://127.0.0.1:2525
routes:
  billing:
    folder: Finance/Billing
    forward: [accounts@example.org]
    reply: {template: billing.txt, from: support@example.org}
"""


@pytest.fixture
def config(tmp_path):
    def saved(text):
        (tmp_path / "config.yaml").write_bytes(text.encode())
        return load(tmp_path / "config.yaml")

    return saved


def test_paths_are_relative_to_the_file(config, tmp_path):
    loaded = config(WHOLE)
    mailbox = loaded.mailbox()
    assert (loaded.state, mailbox.rules) == (tmp_path / "var", tmp_path / "rules")
    assert loaded.listen == (Endpoint("smtp", "127.0.0.1", 8025),)
    assert mailbox.listen == (Endpoint("maildir", path=f"{tmp_path}/incoming"),)
    assert mailbox.route("billing").reply.template == tmp_path / "billing.txt"


def test_a_category_goes_to_its_route_or_its_name(config):
    mailbox = config(WHOLE).mailbox()
    assert [mailbox.folder_of(name) for name in ("Billing", "Bugs")] == ["Finance/Billing", "Bugs"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "---\n\n" + text.replace("\n", "  \n\n"),
        lambda text: text.replace("listen", "Listen").replace("smtp:", "SMTP:"),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(config, save):
    assert config(save(WHOLE)) == config(WHOLE)


def test_a_phrase_that_is_never_learned_needs_no_quotes(config):
    loaded = config('train: {never: [Kind regards, "subject:out of office", "from:@example.org"]}')
    never = ("kind regards", "subject:out of office", "from:@example.org")
    assert loaded.mailbox().train.never == never


def test_yaml_does_not_guess_types(config):
    loaded = config("workers: 010\nshadow: no\nroutes: {no: 2027-13-45, 010: on}")
    assert (loaded.workers, loaded.mailbox().shadow) == (10, False)
    assert [loaded.mailbox().folder_of(name) for name in ("no", "010")] == ["2027-13-45", "on"]


@pytest.mark.parametrize(
    ("text", "place", "says"),
    [
        ("", "1:1", "empty"),
        ("# only a comment", "1:1", "empty"),
        ("rules: a\nmin_confidnce: 1", "2:1", "did you mean 'min_confidence'"),
        ("routes:\n  a:\n    foldr: b", "3:5", "did you mean 'folder'"),
        ("rules: a\nstate: b\nrules: c", "3:1", "also on line 1"),
        ("routes:\n  a: b\n  a: c", "3:3", "duplicate key 'a'"),
        ("routes:\n  a: b\n  A: c", "3:3", "duplicate key 'A'"),
        ("min_confidence: 80", "1:17", "<= 1"),
        ("min_confidence: nan", "1:17", "out of range"),
        ("min_confidence: high", "1:17", "not a number"),
        ("log: jsno", "1:6", "did you mean 'json'"),
        ("rules: [a, b]", "1:8", "single value"),
        ("rules:a", "1:1", "a space follows the colon"),
        ("log: json\nrules:\xa0a\nstate: b", "3:1", "line 2 has a no-break space"),
        ("routes:\n\ta: b", "2:1", "not tabs"),
        ("accept: [*@example.org]", "1:11", "quote"),
        ("accept: example.org", "1:9", "*@example.org"),
        ("accept: a@example.org, b@example.org", "1:9", "[me@example.net, "),
        ("accept: [“*@example.org”]", "1:10", "*@example.org"),
        ("accept: a@example.org\u200b", "1:9", "*@example.org"),
        ("routes:\n  a: {forward: “b@example.org”}", "2:16", "one address"),
        ("routes:\n  a: {forward: mailto:b@example.org}", "2:16", "one address"),
        ("accept: []", "1:9", "list is empty"),
        ("rules: \x01", "1:1", "control character"),
        ("[" * 5000, "1:1", "nested too deeply"),
        ('state: x\nrules: "\\U99999999"', "2:1", "names no character"),
        ("listen: stmp://127.0.0.1:1", "1:9", "did you mean 'smtp'"),
        ("listen: smtp://127.0.0.1:99999", "1:9", "smtp://HOST:PORT"),
        ("listen: smtp://127.0.0.1:1", "1:9", "nowhere to go"),
        ("deliver: smtp://127.0.0.1:1", "1:10", "relay mail for anyone"),
        ("routes:\n  a: {forward: b@example.org}", "2:3", "need a relay"),
        ("listen: lmtp://127.0.0.1:1\ndeliver: lmtp://127.0.0.1:1", "2:10", "own listener"),
        ("routes:\n  a: {forward: 'b@example.org, c@example.org'}", "2:16", "list them in [ ]"),
        ("routes:\n  a: {keep: false}", "2:6", "would lose mail"),
        ("routes:\n  a: ../../etc", "2:6", "more than dots"),
        ("routes:\n  a: {reply: {template: t}}", "2:14", "'from' is missing"),
        ('routes:\n  a: {forward: "b@example.org\\r\\nDATA"}', "2:16", "one address"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_has_a_place_and_a_cause(config, text, place, says):
    with pytest.raises(FileError) as caught:
        config(text)
    assert f"config.yaml:{place}: " in str(caught.value)
    assert says in str(caught.value)


def test_a_password_in_a_url_is_refused_and_not_repeated(config):
    with pytest.raises(FileError, match="password") as caught:
        config("listen: imaps://me:hunter2@mail.example.org")
    assert "hunter2" not in str(caught.value)


def test_mailboxes_inherit_and_override(config):
    loaded = config(
        "listen: lmtp+unix:socket\ndeliver: maildir:mail\nmin_confidence: 0.5\nmailboxes:\n"
        "  sales: {accept: sales@example.org, min_confidence: 0.9}\n  rest:\n"
    )
    assert [box.min_confidence for box in loaded.mailboxes.values()] == [0.9, 0.5]
    with pytest.raises(KitcatError, match="--mailbox"):
        loaded.mailbox()


def test_a_mailbox_that_could_get_no_mail_is_a_mistake(config):
    with pytest.raises(FileError, match="'all' takes all the mail of 'sales'"):
        config(
            "listen: lmtp+unix:socket\ndeliver: maildir:mail\nmailboxes:\n"
            "  all: {accept: '*@example.org'}\n  sales: {accept: sales@example.org}\n"
        )


def test_a_mailbox_whose_mail_would_go_to_another_is_a_mistake(config):
    with pytest.raises(FileError, match=r":3:19: .*nowhere to go"):
        config(
            "listen: lmtp+unix:socket\nmailboxes:\n  sales: {accept: sales@example.org}\n"
            "  rest: {accept: '*@example.org', deliver: 'maildir:mail'}\n"
        )


@pytest.mark.parametrize("written", ["Bücher.example", "xn--bcher-kva.example"])
@pytest.mark.parametrize("sent", ["bücher.example", "XN--bcher-kva.example"])
def test_an_international_domain_is_accepted_in_both_spellings(config, written, sent):
    for local in ("*", "Help"):
        mailbox = config(f"accept: '{local}@{written}'").mailbox()
        assert mailbox.accepts(f"help@{sent}")
        assert not mailbox.accepts("help@example.org")


@pytest.mark.parametrize(
    ("address", "accepted"),
    [
        ("Help@EXAMPLE.org", True),
        ("help@example.org.example.net", False),
        ("victim%example.net@example.org", False),
        ('"victim@example.net"@example.org', False),
    ],
)
def test_recipients(config, address, accepted):
    assert config(WHOLE).mailbox().accepts(address) == accepted


@pytest.mark.parametrize("user", ["me@example.org", "me%40example.org"])
def test_an_account_url(tmp_path, user):
    endpoint = Endpoint.parse(f"imaps://{user}@[::1]/Entw%C3%BCrfe/2027", tmp_path)
    assert endpoint == Endpoint("imaps", "::1", 993, "me@example.org", "Entwürfe/2027")
    assert Endpoint.parse(str(endpoint), tmp_path) == endpoint


def test_a_secret_comes_from_a_file_a_command_or_the_environment(tmp_path, monkeypatch):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfpass word\r\nnotes\r\n")
    monkeypatch.setenv("SECRET", "pass word")
    places = {"file": tmp_path / "secret", "command": "echo pass word", "env": "SECRET"}
    assert {Secret(**{kind: place}).read() for kind, place in places.items()} == {"pass word"}


def test_a_failing_secret_command_shows_nothing_of_itself():
    with pytest.raises(KitcatError, match="status 3") as caught:
        Secret(command="echo hunter2; echo hunter2 >&2; exit 3").read()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ('listen: [\nState: "here #1"  # a remark', "here #1"),
        ("state:\n  here\nworkers: many", "here"),
        ("routes:\n  state: Government\nlisten: [", "var"),
        ("state: ~\nlisten: [", "var"),
        ("state: ~nobody-at-all/var", "var"),
        (None, "var"),
    ],
)
def test_a_broken_file_still_says_where_the_state_is(tmp_path, text, state):
    if text:
        (tmp_path / "config.yaml").write_text(text)
    assert salvage(tmp_path / "config.yaml").state == tmp_path / state
