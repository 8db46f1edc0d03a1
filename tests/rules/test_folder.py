"""Loading and refreshing a folder of rule files."""

import os

import pytest

from kitcat_mail import Classifier, KitcatError
from kitcat_mail.rules import RuleFolder
from support.mail import mail


def categories(folder):
    return Classifier(folder.files).categories


@pytest.mark.parametrize(
    "saved",
    [b"\xef\xbb\xbfhello -> a\r\n", b"\r\n\r\n\tHELLO  ->  a  \r\n\r\n", b"# note\rhello -> a"],
)
def test_a_file_means_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "A.RULES").write_bytes(saved)
    assert Classifier.load(tmp_path).classify(mail()).category == "a"


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "a.rules").write_text("café -> a", encoding=encoding)
    with pytest.raises(KitcatError, match=r"a\.rules:1:\d+: this file is not UTF-8"):
        Classifier.load(tmp_path)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(KitcatError, match="nowhere"):
        Classifier.load(tmp_path / "nowhere")


def test_the_litter_of_editors_is_passed_over(tmp_path):
    for name in (".#a.rules", "a.rules~", ".a.rules.swp", "._a.rules"):
        (tmp_path / name).write_text("not a rule")
    assert Classifier.load(tmp_path).rule_count == 0


def test_a_refresh_follows_new_changed_and_deleted_files(tmp_path):
    folder = RuleFolder(tmp_path)
    (tmp_path / "learned").mkdir()
    (tmp_path / "learned/a.rules").write_text("x -> a")
    assert folder.refresh()
    assert not folder.refresh()
    (tmp_path / "learned/a.rules").write_text("x -> bb")
    assert folder.refresh()
    assert categories(folder) == ["bb"]
    (tmp_path / "learned/a.rules").unlink()
    assert folder.refresh()
    assert categories(folder) == []


def test_a_broken_file_keeps_its_last_good_version_while_others_change(tmp_path):
    folder = RuleFolder(tmp_path)
    (tmp_path / "a.rules").write_text("x -> a")
    folder.load()
    (tmp_path / "a.rules").write_text("x ->")
    (tmp_path / "b.rules").write_text("x -> b")
    for _ in range(2):
        folder.refresh()
        assert categories(folder) == ["a", "b"]
        assert [f"{tmp_path}/a.rules:1:5" in str(error) for error in folder.errors] == [True]


def test_learned_rules_stay_in_force_while_the_link_to_them_is_broken(tmp_path):
    (tmp_path / "learned").symlink_to("disk")
    folder = RuleFolder(tmp_path)
    assert folder.load() == []  # nothing has been learned yet
    (tmp_path / "disk").mkdir()
    (tmp_path / "disk/a.rules").write_text("hello -> a")
    folder.load()

    (tmp_path / "disk").rename(tmp_path / "unmounted")
    assert not folder.refresh()
    assert "cannot read the rules folder" in str(*folder.errors)
    assert categories(folder) == ["a"]


def test_a_named_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.rules")
    with pytest.raises(KitcatError, match=r"a\.rules:1:1: this is a named pipe"):
        Classifier.load(tmp_path)
