"""`filter` in the surroundings that delivery agents give it."""

import io
import os
import sys

import pytest

import kitcat_mail.message
from kitcat_mail.cli import main
from kitcat_mail.daemon import verdict


@pytest.fixture
def filtered(tmp_path, monkeypatch, capfdbinary):
    (tmp_path / "billing.rules").write_text("refund -> billing\n")
    monkeypatch.chdir(tmp_path)

    def filtered(raw):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw)))
        assert main(["filter", "--rules", str(tmp_path)]) == os.EX_OK
        return capfdbinary.readouterr().out

    return filtered


@pytest.mark.parametrize("separator", [b"From  Mon Jan  4 10:00:00 2027\n", b"From \n"])
def test_a_separator_without_a_sender_stays_first(filtered, separator):
    output = filtered(separator + b"Subject: refund\n\n")
    assert output.startswith(separator + b"X-KitCat-Category: billing\n")


def test_a_from_header_with_space_before_its_colon_is_no_separator(filtered):
    assert filtered(b"From  : a@example.net\n\n").startswith(b"X-KitCat-Category: none\n")


def test_the_working_directory_may_be_another_users(filtered, monkeypatch):
    real = os.stat

    def stat(path, **options):  # root, who runs some of these tests, is refused nothing
        if not os.path.isabs(path):
            raise PermissionError(13, "Permission denied", path)
        return real(path, **options)

    monkeypatch.setattr(os, "stat", stat)
    assert filtered(b"Subject: refund\n\n").startswith(b"X-KitCat-Category: billing\n")


@pytest.mark.parametrize("failure", [ValueError, BaseException])
def test_mail_that_cannot_be_analysed_goes_to_the_inbox(filtered, monkeypatch, failure):
    def analyze(message):
        raise failure

    for module in (kitcat_mail.message, verdict):
        monkeypatch.setattr(module, "analyze", analyze)
    assert filtered(b"Subject: refund\n\n").startswith(b"X-KitCat-Category: none\n")
