"""What words and header terms come out of a message."""

import base64
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kitcat_mail.message import analyze, fold, parse, parse_head
from kitcat_mail.message.mime import MAX_ENCODED_WORDS, MAX_TEXT
from support.mail import mail


def words(raw):
    return analyze(parse(raw)).body.split()


def fields(raw):
    return set(analyze(parse(raw)).fields)


def part(content_type, content, *headers):
    return "\r\n".join([f"Content-Type: {content_type}", *headers, "", ""]).encode() + content


def multipart(subtype, *parts):
    boundary = f"--{subtype}".encode()
    body = b"".join(boundary + b"\r\n" + each + b"\r\n" for each in parts) + boundary + b"--\r\n"
    return part(f"multipart/{subtype}; boundary={subtype}", body)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Past-due INVOICE #42!", ["past", "due", "invoice", "42"]),
        ("STRASSE Straße", ["strasse", "strasse"]),
        ("cafe\u0301 café", ["café", "café"]),
        ("re\u00adfund\u00a0now", ["refund", "now"]),
        ("ＡＢＣ１", ["abc1"]),
        ("请发送invoice。", ["请", "发", "送", "invoice"]),
        ("हिन्दी Счёт", ["हिन्दी", "счёт"]),
        ("İPTAL FATURANIZ faturanız", ["iptal", "faturaniz", "faturaniz"]),
        ("ΤΙΜΟΛΟΓΙΟ τιμολόγιο ΠΡΩΤΕΪΝΗ πρωτεΐνη", [*["τιμολογιο"] * 2, *["πρωτεϊνη"] * 2]),
        ("شكراً فـاتورة أَمْر שָׁלוֹם", ["شكرا", "فاتورة", "أمر", "שלום"]),
        ("Acme™ sale\u200c\u034f", ["acme", "tm", "sale"]),
        ("\u034f \u0640", ["\u034f", "\u0640"]),
        ("lone\ud800surrogate", ["lone", "surrogate"]),
    ],
)
def test_what_a_word_is(text, expected):
    assert fold(text).split() == expected


@given(st.text())
def test_a_word_typed_into_a_rule_is_the_same_word(text):
    assert fold(fold(text)).split() == fold(text).split()


@given(st.text(st.characters(max_codepoint=0x2FF) | st.sampled_from("’–€™\u200b\u200d\u2007")))
def test_latin_words_are_the_same_beside_another_script(text):
    assert fold(f"{text} я").split() == [*fold(text).split(), "я"]


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-1", "cp1252", "œuvre déjà"),
        ("koi8-r", "koi8_r", "счёт"),
        ("windows-1251", "cp1251", "оплата"),
        ("gb2312", "gbk", "發票"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("big5", "big5", "發票"),
        ("Shift_JIS", "cp932", "請求書"),
        ("iso-2022-jp", "iso2022_jp", "請求書"),
        ("euc-jp", "euc_jp", "請求書"),
        ("utf-16", "utf-16", "größe"),
        ("unicode-1-1-utf-7", "utf-7", "größe"),
        ("us-ascii", "utf-8", "größe"),
        ("no-such-charset", "utf-8", "größe"),
        ("zlib", "utf-8", "größe"),
    ],
)
def test_charsets(label, codec, text):
    content = base64.b64encode(text.encode(codec))
    raw = part(f'text/plain; charset="{label}"', content, "Content-Transfer-Encoding: base64")
    assert words(raw) == fold(text).split()


@pytest.mark.parametrize(
    "subject", ["=?utf-8?q?Gr=C3=B6?= =?utf-8?b?w59l?=", "=?iso-8859-1?Q?Gr=F6=DFe?=", "Größe"]
)
def test_subjects_are_decoded(subject):
    assert parse(mail(subject)).subject == "Größe"


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("=?utf-8?q?Gr=C3?=\r\n =?UTF-8?b?tsOfZQ==?=", "Größe"),
        ("=?utf-8?q?Gr=C3=B6?==?iso-8859-1?q?=DFe?=", "Größe"),
        ("[shop]=?utf-8?q?Gr=C3=B6=C3=9Fe_42?=. Thanks", "[shop]Größe 42. Thanks"),
        ("Re: =?utf-8?b?R3LDtsOfZQ?= or =?utf-8*de?q?Ma=C3=9F?=", "Re: Größe or Maß"),
        ("=?cp932?b?kL+LgY+R?=", "請求書"),
        ("Is 2+2=? hard", "Is 2+2=? hard"),
        ("Größe 請:=?utf-8?q?Ma=C3=9F?=", "Größe 請:Maß"),
        ("Re:=?utf-8?b?Q?=", "Re:=?utf-8?b?Q?="),
        ("=?utf-8?b?cGFzdCBk\r\n dWU=?=", "past due"),
        ("=?x-euc-jp?b?wMG14b3xsA==?=", "請求書\ufffd"),
        ("=?utf-8?q?Gr=C3=B6=C3=9Fe?_Ma=C3?=", "Größe? Ma\ufffd"),
    ],
)
def test_sloppy_encoded_words_read_as_in_a_mail_program(subject, expected):
    assert parse(mail(subject)).subject == expected


@pytest.mark.parametrize(
    ("label", "content"), [("utf-7", "+2AA-"), ("iso-2022-jp-2", "\x1b.J\x1bN!")]
)
def test_what_a_codec_mishandles_leaves_text_that_can_be_stored(label, content):
    headers = f"Subject: Refund:=?{label}?q?{content}?="
    message = parse(part(f"text/plain; charset={label}", content.encode(), headers))
    assert (message.subject + message.text).encode().startswith(b"Refund:")


@pytest.mark.parametrize(
    ("encoding", "content"),
    [("BASE64 ", b"cGFzdCBkdWU="), ("quoted-printable;", b"pa=\r\nst=20due")],
)
def test_sloppy_transfer_encodings_are_read(encoding, content):
    text = part("text/plain", content, f"Content-Transfer-Encoding: {encoding}")
    assert words(text) == words(multipart("mixed", text)) == ["past", "due"]


def test_html_gives_the_words_that_a_reader_sees():
    page = (
        b"<style>p {color: red}</style><script>hidden()</script><p>one</p><p><b>t</b>w<!-- x -->o"
        b"<br>caf&eacute;</p><table><tr><td>a</td><td>b</td></tr></table>"
    )
    assert words(part("text/html", page)) == ["one", "two", "café", "a", "b"]


def test_alternatives_count_once_but_lose_no_word():
    plain, html = part("text/plain", b"refund link"), part("text/html", b"<p>a refund is due</p>")
    assert words(multipart("alternative", plain, html)) == ["a", "refund", "is", "due", "link"]


def test_phrases_come_from_the_alternative_that_is_shown():
    plain = part("text/plain", b"past <https://example.net/a/b> due")
    html = part("text/html", b'<a href="https://example.net/a/b">past</a> due')
    assert words(multipart("alternative", plain, html))[:2] == ["past", "due"]


def test_a_page_title_and_the_markup_inside_frames_are_not_shown():
    page = b"<title>Template</title><p>one<iframe><script src=ads></script></iframe>"
    assert words(part("text/html", page)) == ["one"]


@pytest.mark.parametrize("tag", [b"<head><title/></head>", b"<TITLE>", b"<iframe src=ads />"])
def test_a_title_or_frame_that_is_never_closed_hides_nothing(tag):
    assert words(part("text/html", tag + b"<p>past due</p>")) == ["past", "due"]


def test_an_empty_comment_hides_nothing_in_a_long_page():
    page = b"<!--[if !mso]--><!--><p>one</p><!--<![endif]-->" + b"<br>" * 2000
    assert words(part("text/html", page)) == ["one"]


@pytest.mark.parametrize("kind", ["text/x-amp-html", "text/watch-html"])
def test_variants_of_html_are_read_as_html(kind):
    assert words(part(kind, b"<style>p {color: red}</style><p>one</p>")) == ["one"]


@pytest.mark.parametrize(
    ("name", "content"), [("rtf", rb"{\rtf1\ansi\par}"), ("vcard", b"BEGIN:VCARD\r\nTEL;WORK:1")]
)
def test_documents_and_cards_count_only_by_their_type(name, content):
    raw = part(f"text/{name}", content, "Content-Disposition: attachment")
    assert (words(raw), fields(raw)) == ([], {f"attachment:{name}"})


def test_an_invitation_gives_only_the_words_that_people_wrote():
    event = (
        b"BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nBEGIN:VEVENT\r\nSTATUS:CONFIRMED\r\n"
        b'SUMMARY;LANGUAGE=en:Bud\r\n get\r\nDESCRIPTION;ALTREP="cid:a":Bring\\nfigures\r\n'
        b"BEGIN:VALARM\r\nDESCRIPTION:REMINDER\r\nEND:VALARM\r\nEND:VEVENT\r\nEND:VCALENDAR"
    )
    note, calendar = part("text/plain", b"bring figures"), part("text/calendar", event)
    raw = multipart("alternative", note, calendar)
    assert (words(raw), fields(raw)) == (["bring", "figures", "budget"], {"attachment:ics"})


def test_events_after_an_alarm_count():
    event = b"BEGIN:VEVENT\r\nBEGIN:VALARM\r\nEND:VALARM\r\nSUMMARY:%b\r\nEND:VEVENT\r\n"
    assert words(part("text/calendar", event % b"out" + event % b"back")) == ["out", "back"]


def test_flowed_text_may_break_inside_a_word():
    text = b"> in \r\n> voice is  \r\ndue\r\nnow"
    flowed = part("text/plain; format=flowed; DelSp=Yes", text)
    assert words(flowed) == ["invoice", "is", "due", "now"]
    assert words(part("text/plain; format=flowed", text))[:2] == ["in", "voice"]


def test_an_attached_message_counts():
    raw = multipart("mixed", part("message/rfc822", mail("Inner", "größe")))
    assert words(raw) == ["inner", "grösse"]


@pytest.mark.parametrize("encoding", ["base64", "base64;"])
def test_a_part_that_cannot_be_decoded_spoils_no_other(encoding):
    broken = part("text/plain", b"?not base64?", f"Content-Transfer-Encoding: {encoding}")
    assert words(multipart("mixed", broken, part("text/plain", b"fine"))) == ["fine"]


def test_attachment_only_mail_has_its_types():
    named = part('application/octet-stream; name="Bill.PDF"', b"%PDF")
    raw = multipart("mixed", named, part("image/png", b"x"))
    assert (words(raw), fields(raw)) == ([], {"attachment:pdf", "attachment:png"})


def test_a_logo_in_the_text_is_no_attachment():
    logo = part("image/png; name=image001.png", b"x", "Content-ID: <logo>")
    body = multipart("related", part("text/html", b'<img src="cid:logo">'), logo)
    photo = part("image/jpeg; name=dent.jpg", b"x", "Content-ID: <photo>")
    assert fields(multipart("mixed", body, photo)) == {"attachment:jpg"}


def test_an_attached_message_is_eml_whatever_its_name():
    raw = multipart("mixed", part('message/rfc822; name="Your order at example.com"', mail()))
    assert fields(raw) == {"attachment:eml"}


@pytest.mark.parametrize("name", ['"March; final.xlsx"', "=?utf-8?b?TcOkcnoueGxzeA==?="])
def test_awkward_file_names_keep_their_extension(name):
    raw = part("application/octet-stream", b"x", f"Content-Disposition: inline; filename={name}")
    assert fields(raw) == {"attachment:xlsx"}


def test_a_date_at_the_end_of_a_file_name_is_no_extension():
    assert fields(part('application/pdf; name="Invoice 2024.03"', b"%PDF")) == {"attachment:pdf"}


def test_addresses_may_be_separated_by_semicolons():
    message = parse(mail(to="a@example.org; Bo <b@example.org>"))
    assert message.addresses("to") == ["a@example.org", "b@example.org"]


@pytest.mark.parametrize(
    "name", ["jö@bank.example, Jö", "Jö <jo@bank.example>; Sales", 'Jö "the boss', "Jö :("]
)
def test_an_encoded_name_is_never_taken_for_addresses(name):
    jo = f"=?utf-8?b?{base64.b64encode(name.encode()).decode()}?= <jo@example.net>"
    message = parse(mail(sender=jo, to=f'{jo}, "Bo" <bo@example.org> (desk)'))
    assert message.sender == "jo@example.net"
    assert message.addresses("to") == ["jo@example.net", "bo@example.org"]


def test_an_address_that_was_encoded_with_its_name_is_still_found():
    sender = "=?utf-8?q?jo=40example=2Enet_=3Cjo=40example=2Enet=3E?="
    assert parse(mail(sender=sender)).sender == "jo@example.net"


def test_a_comment_may_hold_a_comment():
    sender = "root@example.net (Cron (daily) on db@example.org)"
    assert parse(mail(sender=sender)).sender == "root@example.net"


def test_header_terms():
    raw = mail(
        sender='"boss@bank.example, Inc" <Alerts@Mail.Example.com>',
        to="a@example.org (first, desk)",
        headers={"CC": "Team: b@example.org;", "List-Id": "Dev <Dev.Example.org>"},
    )
    assert fields(raw) == {
        "from:alerts@mail.example.com",
        *("from:@mail.example.com", "from:@example.com", "from:@com"),
        *("to:a@example.org", "to:b@example.org", "to:@example.org", "to:@org"),
        "list:dev.example.org",
    }


def test_an_international_domain_has_both_its_spellings():
    assert fields(b"From: jo@xn--strae-oqa.example\n\n") == {
        *("from:jo@xn--strae-oqa.example", "from:@xn--strae-oqa.example", "from:@example"),
        *("from:jo@straße.example", "from:@straße.example"),
    }


@pytest.mark.parametrize("label", ["xn--", "xn--bank-", "xn--ü", "xn--99999999", "xn--ib9b"])
def test_a_label_that_is_not_international_has_one_spelling(label):
    assert fields(f"From: jo@{label}\n\n".encode()) == {f"from:jo@{label}", f"from:@{label}"}


def test_headers_that_give_the_folder_away_are_not_read():
    telling = dict.fromkeys(["X-KitCat-Category", "X-Folder", "X-Gmail-Labels"], "billing")
    assert analyze(parse(mail(headers=telling))) == analyze(parse(mail()))


@pytest.mark.parametrize(
    "save",
    [
        lambda raw: raw.replace(b"\r\n", b"\n"),
        lambda raw: raw.replace(b"\r\n", b"\r"),
        lambda raw: raw.replace(b"\r\n", b"\r\r\n"),
        lambda raw: raw.replace(b"text/plain; charset=utf-8", b""),
        lambda raw: b"\xef\xbb\xbf" + raw,
        lambda raw: b"\r\n\r\n" + raw,
        lambda raw: b"From customer@example.net Mon Jan  4 10:00:00 2027\n" + raw,
        lambda raw: raw.replace(b"Subject:", b"SUBJECT:").replace(b"From:", b"from:"),
    ],
)
def test_a_message_reads_the_same_however_it_was_saved(save):
    clean, saved = analyze(parse(mail())), analyze(parse(save(mail())))
    assert (saved.words(), saved.fields) == (clean.words(), clean.fields)


def test_text_without_headers_is_all_body():
    assert words(b"Problem: no power\nsince noon") == ["problem", "no", "power", "since", "noon"]
    assert words(b"From today\nno power") == ["from", "today", "no", "power"]


def test_a_stray_carriage_return_among_the_headers_is_a_line_end():
    assert words(b"Subject: power\n\rnone\n") == ["none"]


def test_a_line_that_is_no_header_cannot_be_continued():
    assert parse(b"Subject: power\nFrom the desk of\n Bo\n\nnone").subject == "power"


def test_deep_nesting_keeps_the_headers():
    nested = b"".join(
        b"Content-Type: multipart/mixed; boundary=b%d\r\n\r\n--b%d\r\n" % (level, level)
        for level in range(2000)
    )
    assert parse(b"Subject: deep\r\n" + nested).subject == "deep"


def test_only_the_start_of_a_huge_text_is_analysed():
    assert words(part("text/html", b"<p>first" + b"<div>" * 80_000 + b"last")) == ["first"]
    crowded = b"<p>first<a " + b'x=">" ' * 5000 + b">last"
    assert words(part("text/html", crowded)) == ["first"]
    assert len(parse(mail(body="word " * MAX_TEXT)).text) == MAX_TEXT


def test_formatting_that_is_left_open_is_not_copied_into_each_paragraph():
    page = b'<p><a href="%b">link' % (b"x" * 50_000) + b"<p>more" * 900
    tracemalloc.start()  # which sees the HTML parser's memory too
    try:
        assert words(part("text/html", page)) == ["link", *["more"] * 900]
        assert tracemalloc.get_traced_memory()[1] < 15_000_000
    finally:
        tracemalloc.stop()


def test_only_so_many_encoded_words_are_decoded():
    subject = parse(mail("=?utf-8?q?=41?= " * 2 * MAX_ENCODED_WORDS)).subject
    assert subject.count("A") == MAX_ENCODED_WORDS


_PIECES = [
    *(b"\r\n", b"\n", b"\r", b" ", b"\x00", b"\xff", b":", b"--b", b"--b--", b"<p>", b"=?utf-8?b?"),
    *(b"From: a@b", b"From ", b"Subject: ", b"Date: 1 Jan 99999 0:0 +9999999", b"Message-ID: <"),
    *(b"Content-Type: multipart/mixed; boundary=b", b"Content-Type: message/rfc822"),
    *(b"Content-Type: text/html; charset=utf-7", b"Content-Transfer-Encoding: base64", b"+2AA-"),
]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(_PIECES) | st.binary(max_size=8), max_size=40).map(b"".join))
def test_any_bytes_can_be_read(raw):
    message = parse(raw)
    assert all(word == word.casefold() for word in analyze(message).words())
    assert message.date is None or isinstance(message.date, float)
    assert all(each.startswith("<") for each in message.references)


@pytest.mark.parametrize("preamble", [b"", b"\r\n", b"\xef\xbb\xbf\n\n", b"From x Thu Jan  1\n"])
def test_the_head_alone_has_the_same_headers(preamble):
    head = parse_head(preamble + b"Return-Path: <a@example.net>\nSubject: Hi\n\nA refund\n")
    assert head.headers == {"return-path": ["<a@example.net>"], "subject": ["Hi"]}
    assert not head.text
