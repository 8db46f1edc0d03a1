import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kitcat_mail.errors import KitcatError
from kitcat_mail.store import mbox as reader
from kitcat_mail.store.mbox import MboxFolder, split_stream
from support.folders import mbox, write

ONE, TWO = b"Subject: one\n\nfirst\n", b"Subject: two\n\nsecond\n"
LINES = [b"", b"text", b"From here", b">From there", b"From a@b Tue Nov 14 22:13:20 2023", b"To: x"]
UNQUOTED = [b"", b"text " * 300, b"From 0a1b2c3d Mon Sep 17 00:00:00 2001", b"Content-Length: 9"]


def split(data):
    return list(split_stream(io.BytesIO(data)))


@given(st.lists(st.lists(st.sampled_from(LINES), min_size=1), min_size=1), st.integers(60, 200))
def test_messages_come_back_whole_wherever_the_chunks_end(bodies, chunk):
    messages = [b"Subject: s\n\n" + b"\n".join(body) + b"\n" for body in bodies]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "_CHUNK", chunk)
        assert split(mbox(messages)) == messages


@pytest.mark.parametrize(
    "separator",
    [
        b"From MAILER-DAEMON Tue Nov 14 22:13:20 2023",
        b"From - Tue Nov  4 22:13:20 2023",
        b"From 1782574916234@xxx Tue Nov 14 22:13:20 +0000 2023",
        b"From someone at example.net  Tue Nov 14 22:13 2023",
        b"From someone@example.net Tue, 14 Nov 2023 22:13:20 +0100",
        b"From someone@example.net",
        b"From ",
    ],
)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b"\n\n"])
def test_separators_as_programs_write_them(separator, line_end, start):
    data = start + mbox([ONE, TWO], separator).replace(b"\n", line_end)
    assert split(data) == [ONE.replace(b"\n", line_end), TWO.replace(b"\n", line_end)]


@pytest.mark.parametrize(
    "prose",
    [b"From here on, we pay.", b"From Monday Jan 4 10:00 we are closed", b"From Anna\nNote: late"],
)
def test_an_unquoted_from_in_a_body_does_not_split_it(prose):
    message = ONE + b"\n" + prose + b"\n"
    assert split(b"From a@b Tue Nov 14 22:13:20 2023\n" + message) == [message]


def with_length(body, error=0):
    return b"Subject: s\nContent-Length: %d\n\n%b" % (len(body) + error, body)


def unquoted_mbox(messages):
    return b"".join(b"From a@b Tue Nov 14 22:13:20 2023\n%b\n" % raw for raw in messages)


@given(st.lists(st.lists(st.sampled_from(UNQUOTED), min_size=1), min_size=1), st.integers(60, 200))
def test_mutt_and_dovecot_state_a_bodys_length_and_quote_nothing(bodies, chunk):
    messages = [with_length(b"\n".join(body) + b"\n") for body in bodies]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "_CHUNK", chunk)
        assert split(unquoted_mbox(messages)) == messages


def test_a_length_counts_the_carriage_returns_too():
    message = b"To: a\r\nContent-Length: 40\r\n\r\nFrom 0a1b2c3d Mon Sep 17 00:00:00 2001\r\n"
    assert split(b"From a@b Tue Nov 14 22:13:20 2023\r\n%b\r\n" % message * 2) == [message] * 2


@pytest.mark.parametrize("error", [-3, 2, 40, 5000, 10**30])
def test_a_wrong_length_swallows_no_mail(error):
    messages = [with_length(b"first\n", error), TWO, ONE]
    assert split(unquoted_mbox(messages)) == messages


def test_a_length_beyond_the_end_of_the_file_swallows_no_patch():
    messages = [with_length(b"first\n", 5000), TWO]
    assert split(mbox(messages, b"From 0a1b2c3d Mon Sep 17 00:00:00 2001")) == messages


@pytest.mark.parametrize("hidden", [1, 2])
@pytest.mark.parametrize("later", [[ONE, TWO], [with_length(b"second\n"), with_length(b"third\n")]])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_stale_length_that_ends_just_at_a_later_message_hides_none(hidden, later, line_end):
    body = b"first\n" + unquoted_mbox(later[:hidden])
    error = len(body.replace(b"\n", line_end)) - len(b"first\n")
    messages = [with_length(b"first\n", error), *later]
    data = unquoted_mbox(messages).replace(b"\n", line_end)
    assert split(data) == [raw.replace(b"\n", line_end) for raw in messages]


def test_a_length_holds_a_pasted_message_or_a_patch_together():
    pasted = with_length(b"See:\n\n" + unquoted_mbox([ONE]))
    patch = with_length(b"See:\n\nFrom 0a1b2c3d Mon Sep 17 00:00:00 2001\nFrom: a@b\n\ndiff\n")
    assert split(unquoted_mbox([pasted, patch, TWO])) == [pasted, patch, TWO]


def test_mail_that_a_client_has_deleted_is_not_listed_and_flags_are_read(tmp_path):
    headers = [
        b"X-IMAP: 1 2",
        b"X-Mozilla-Status: 0009",
        b"X-Status: D",
        b"X-Mozilla-Status: 0003",
        b"Status: RO",
        b"Status: O",
    ]
    path = write(tmp_path / "a", mbox([header + b"\n" + ONE for header in headers]))
    entries = MboxFolder("a", None, path).entries()
    assert [(e.seen, e.answered) for e in entries] == [(True, True), (True, False), (False, False)]


def test_a_file_rewritten_after_listing_is_an_error_and_has_a_new_version(tmp_path):
    folder = MboxFolder("a", None, write(tmp_path / "a", mbox([ONE, TWO])))
    version, entries = folder.version(), folder.entries()
    write(folder.path, mbox([TWO]))
    assert folder.version() != version
    with pytest.raises(KitcatError, match="changed while it was being read"):
        list(folder.read(entries))


def test_a_stream_with_old_mac_line_ends_is_not_taken_for_one_message():
    with pytest.raises(KitcatError, match="stdin is an mbox whose lines end in CR"):
        split(mbox([ONE, TWO]).replace(b"\n", b"\r"))


def test_a_compressed_stream_is_unpacked():
    assert list(split_stream(io.BytesIO(gzip.compress(ONE)))) == [ONE]
    assert list(split_stream(io.BytesIO(gzip.compress(mbox([ONE, TWO]))))) == [ONE, TWO]


def test_a_stream_may_be_utf_16_as_a_file_may():
    assert split(ONE.decode().encode("utf-16")) == [ONE]
