import os
import sqlite3
from dataclasses import replace

import pytest

from kitcat_mail.config import load
from kitcat_mail.trainer.corpus import read_corpus
from kitcat_mail.trainer.job import Job
from kitcat_mail.trainer.selection import Selection
from support.folders import message, sorted_mail, write, write_files, write_maildir, write_mboxes
from support.mail import mail

LAYOUTS = [write_maildir, write_mboxes, write_files]


@pytest.fixture
def job(tmp_path):
    return Job((str(tmp_path / "mail"),), tmp_path / "rules", cache=tmp_path / "cache")


def labels(corpus):
    return {found.subject: sorted(found.labels) for found in corpus.mail}


def test_every_layout_gives_the_same_mail_in_date_order(tmp_path):
    read = []
    for layout in LAYOUTS:
        source = layout(tmp_path / layout.__name__, sorted_mail(5))
        corpus = read_corpus(Job((str(source),), tmp_path))
        read.append([(m.date, m.key, m.labels, m.document.words()) for m in corpus.mail])
    assert read[0] == read[1] == read[2] == sorted(read[0])
    assert len(read[0]) == 15


def test_one_message_in_several_folders_has_several_labels(tmp_path, job):
    shared = mail("shared")
    reused = [mail(subject, headers={"Message-ID": "<1@x>"}) for subject in ("one", "two")]
    folders = {"a": [shared, reused[0]], "b": [shared, reused[1]], "INBOX": [shared, mail("new")]}
    write_maildir(tmp_path / "mail", folders)
    corpus = read_corpus(job)
    assert labels(corpus) == {"shared": ["a", "b"], "one": ["a"], "two": ["b"]}
    assert [found.subject for found in corpus.inbox] == ["new"]


def test_copies_within_a_folder_all_count(tmp_path, job):
    write_files(tmp_path / "mail", {"a": [b"help"] * 3}, ".txt")
    assert len(read_corpus(job).mail) == 3


def test_a_date_in_the_future_is_no_date(tmp_path, job):
    write_files(tmp_path / "mail", {"a": [mail(headers={"Date": "1 Jan 2999 00:00 +0000"})]})
    assert read_corpus(job).mail[0].date is None


def test_folders_are_left_out_unless_asked_for(tmp_path, job):
    names = ["INBOX", "Sent", "Junk", "Lists", "Lists/dev", "Lists/news", "Misc", "bad\x01name"]
    write_maildir(tmp_path / "mail", {name: [mail(name[:10])] for name in names} | {"Empty": []})
    assert set(read_corpus(job).left_out) == {"INBOX", "Sent", "Junk", "Empty", "bad\x01name"}

    selection = Selection(unfiled=("inbox",), include=("junk", "Lists.news"), exclude=("L*s",))
    corpus = read_corpus(replace(job, selection=selection))
    kept = {"INBOX": [], "Junk": ["Junk"], "Lists/news": ["Lists/news"], "Misc": ["Misc"]}
    assert labels(corpus) == kept
    assert corpus.left_out["Lists/dev"] == "excluded"


def test_a_routed_folder_teaches_its_category_and_delivery_is_the_default_source(tmp_path):
    write_maildir(tmp_path / "mail", {"Finance/Bills": [mail("bill")], "Other": [mail("other")]})
    routes = "{billing: Finance/Bills, press: Other, jobs: Other}"
    config = load(write(tmp_path / "c.yaml", f"deliver: maildir:mail\nroutes: {routes}".encode()))
    corpus = read_corpus(Job.of(config.mailbox(), config))
    assert labels(corpus) == {"bill": ["billing"], "other": ["Other"]}


def test_a_route_s_folder_and_the_old_one_teach_one_category(tmp_path):
    write_maildir(tmp_path / "mail", {"Accounts": [mail("new")], "Billing": [mail("old")]})
    config = load(write(tmp_path / "c.yaml", b"deliver: maildir:mail\nroutes: {billing: Accounts}"))
    corpus = read_corpus(Job.of(config.mailbox(), config))
    assert labels(corpus) == {"new": ["Billing"], "old": ["Billing"]}


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_a_second_reading_parses_only_new_mail(tmp_path, job, layout):
    layout(tmp_path / "mail", sorted_mail(5))
    first, second = read_corpus(job), read_corpus(job)
    assert (first.parsed, second.parsed) == (15, 0)
    assert first.mail == second.mail
    layout(tmp_path / "mail", sorted_mail(2, ["jobs"]))
    assert read_corpus(job).parsed == 2


def test_moved_mail_is_relabelled_without_being_read(tmp_path, job):
    root = write_maildir(tmp_path / "mail", {"a": [mail("moved")], "b": []})
    read_corpus(job)
    (path,) = (root / ".a/cur").iterdir()
    path.rename(root / ".b/cur" / path.name)
    corpus = read_corpus(job)
    assert (labels(corpus), corpus.parsed) == ({"moved": ["b"]}, 0)


def test_a_file_rewritten_with_its_old_size_and_time_is_read_again(tmp_path, job):
    path = write(tmp_path / "mail/a/1.eml", b"Subject: old\n\n")
    status = path.stat()
    read_corpus(job)
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        os.utime(write(path, b"Subject: new\n\n"), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert labels(read_corpus(job)) == {"new": ["a"]}


def test_deleted_mail_leaves_the_private_cache(tmp_path, job):
    root = write_files(tmp_path / "mail", {"a": [mail(body="confidential"), message("jobs", 1)]})
    read_corpus(job)
    (cache,) = job.cache.iterdir()
    assert b"confidential" in cache.read_bytes()
    assert cache.stat().st_mode & 0o077 == 0
    (root / "a/0.eml").unlink()
    read_corpus(job)
    assert b"confidential" not in cache.read_bytes()


def test_the_cache_of_a_source_that_is_no_longer_used_is_dropped(tmp_path, job):
    write_files(tmp_path / "mail", sorted_mail(1))
    read_corpus(job)
    (old,) = job.cache.iterdir()
    os.utime(old, (0, 0))
    read_corpus(replace(job, sources=(str(tmp_path / "mail/billing"),)))
    assert not old.exists()


def test_the_cache_of_another_version_is_dropped(tmp_path, job):
    write_files(tmp_path / "mail", sorted_mail(1))
    old = write(job.cache / f"{'0' * 20}.cache", b"words of mail that was deleted")
    read_corpus(job)
    assert not old.exists()


@pytest.mark.parametrize("damage", ["file", "row", "text", "directory"])
def test_a_cache_that_cannot_be_used_only_costs_time(tmp_path, job, damage):
    write_mboxes(tmp_path / "mail", sorted_mail(5))
    expected = read_corpus(job).mail
    (cache,) = job.cache.iterdir()
    if damage == "file":
        cache.write_bytes(b"rubbish" * 1000)
    elif damage == "text":
        cache.write_bytes(cache.read_bytes().replace(b"invoice", b"inv\xffice"))
    elif damage == "row":
        with sqlite3.connect(cache) as connection:
            connection.execute("UPDATE items SET value = x'c1'")
        connection.close()
    else:
        job = replace(job, cache=cache / "below a file")
    assert read_corpus(job).mail == expected
