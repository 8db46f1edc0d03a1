import shutil
import time
from dataclasses import replace

import pytest
from msgspec import structs

from kitcat_mail.config import Mailbox
from kitcat_mail.config.schema import Route
from kitcat_mail.message import parse
from kitcat_mail.rules import Classifier
from kitcat_mail.store.database import Database
from kitcat_mail.store.journal import DAY, Journal
from kitcat_mail.store.maildir import Maildir
from kitcat_mail.store.threads import find_home, links
from kitcat_mail.trainer.corpus import read_corpus
from kitcat_mail.trainer.feedback import CORRECTION_WEIGHT, gather, study
from kitcat_mail.trainer.job import Job
from kitcat_mail.trainer.selection import Selection
from kitcat_mail.trainer.training import retrain
from support.folders import sorted_mail, write_maildir
from support.learning import deliver, drag
from support.mail import mail

NEW = mail(
    "Order 17", headers={"Message-ID": "<new@example.net>", "Date": "1 Mar 2024 10:00 +0000"}
)
BY_REFERENCE = mail("Changed subject", headers={"In-Reply-To": "<new@example.net>"})
BY_SUBJECT = mail("Re: Order 17")


@pytest.fixture
def root(tmp_path):
    return write_maildir(tmp_path / "Maildir", sorted_mail(3))


@pytest.fixture
def job(tmp_path, root):
    return Job((str(root),), tmp_path / "rules", state=tmp_path / "var")


def lessons(job, subject="Order 17"):
    examples = study(read_corpus(job), job)
    return [(set(each.labels), each.weight) for each in examples if each.subject == subject]


def home_of(reply, job):
    home = find_home(Journal(job.state), "default", links(parse(reply)), time.time())
    return home and (home.category or "the inbox")


def test_our_own_filing_counts_only_once_somebody_has_read_it(root, job):
    deliver(root, job.state, NEW, "billing")
    assert lessons(job) == []

    drag(root, NEW, "billing")
    assert lessons(job) == [({"billing"}, 1)]


def test_mail_that_a_person_filed_counts_even_if_unread(root, job):
    write_maildir(root, {"billing": [NEW]})
    drag(root, NEW, "billing", flags="")

    assert lessons(job) == [({"billing"}, 1)]
    assert home_of(BY_REFERENCE, job) == "billing"


@pytest.mark.parametrize(
    ("ours", "theirs"), [("billing", "shipping"), (None, "shipping"), ("billing", None)]
)
def test_a_correction_weighs_more_and_takes_its_thread_along(root, job, ours, theirs):
    deliver(root, job.state, NEW, ours)
    drag(root, NEW, theirs, flags="")

    assert lessons(job) == [({theirs} - {None}, CORRECTION_WEIGHT)]
    assert home_of(BY_REFERENCE, job) == home_of(BY_SUBJECT, job) == (theirs or "the inbox")


def test_mail_that_we_left_in_the_inbox_teaches_nothing(root, job):
    deliver(root, job.state, NEW, None)
    drag(root, NEW, None)

    assert lessons(job) == []
    assert home_of(BY_REFERENCE, job) is None


def test_mail_on_its_way_out_of_the_inbox_was_not_taken_back(root, job):
    deliver(root, job.state, NEW, "billing", ago=0)
    drag(root, NEW, None)
    corpus = replace(
        read_corpus(job), started=Journal(job.state).lookup("<new@example.net>")[0].time
    )

    feedback = gather(corpus, job)
    assert feedback.unsettled and all(each.labels for each in feedback.examples)


def test_a_reply_that_followed_our_mistake_does_not_undo_its_correction(root, job):
    second = mail("Re: Order 17", headers={"Message-ID": "<second@example.net>"})
    for raw in (NEW, second):
        deliver(root, job.state, raw, "billing")
    drag(root, second, "billing")
    drag(root, NEW, "shipping")
    lessons(job)

    chain = {"References": "<new@example.net> <second@example.net>"}
    assert home_of(mail(headers=chain), job) == home_of(BY_SUBJECT, job) == "shipping"


@pytest.mark.parametrize("message_id", [None, "<always-the-same@scanner>"])
def test_a_missing_or_reused_message_id_does_not_turn_echoes_into_lessons(root, job, message_id):
    for day, folder in enumerate(("billing", "shipping"), 1):
        headers = {"Message-ID": message_id, "Date": f"{day} Mar 2024 10:00:00 +0000"}
        deliver(root, job.state, mail("Order 17", headers=headers), folder)

    assert lessons(job) == []


def test_a_reused_message_id_does_not_hide_a_correction(root, job):
    first, second = (
        mail("Order 17", headers={"Message-ID": "<same@x>", "Date": f"{day} Mar 2024 10:00 +0000"})
        for day in (1, 2)
    )
    deliver(root, job.state, first, "billing")
    deliver(root, job.state, second, "shipping")
    lessons(job)
    drag(root, first, "shipping")

    assert lessons(job) == [({"shipping"}, CORRECTION_WEIGHT)]


def test_a_route_to_another_folder_is_no_correction(root, job):
    mailbox = Mailbox(name="default", routes={"news": Route(folder="Lists/comp.graphics")})
    job = replace(job, mailbox=mailbox, selection=Job.of(mailbox).selection)
    deliver(root, job.state, NEW, "Lists/comp.graphics", category="news")

    assert lessons(job) == []
    assert home_of(BY_REFERENCE, job) == "news"


def test_unfiled_mail_is_an_example_but_holds_no_thread(root, job):
    write_maildir(root, {"misc": [NEW]})
    job = replace(job, selection=Selection(unfiled=("misc",)))

    assert lessons(job) == [(set(), 1)]
    assert home_of(BY_REFERENCE, job) is None


def test_an_echo_stays_one_after_its_decision_has_left_the_journal(root, job, monkeypatch):
    deliver(root, job.state, NEW, "billing")
    lessons(job)
    later = time.time() + 100 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    Journal(job.state, retention_days=90).record([])

    assert Journal(job.state).lookup("<new@example.net>") == []
    assert lessons(job) == []
    assert home_of(BY_REFERENCE, job) == "billing"


def test_folders_that_are_all_empty_for_a_moment_cost_no_thread(root, job):
    write_maildir(root, {"billing": [NEW]})
    lessons(job)
    root.rename(root.with_name("unmounted"))
    write_maildir(root, {})
    lessons(job)

    assert home_of(BY_REFERENCE, job) == "billing"


def test_a_dry_run_moves_no_thread(root, job):
    deliver(root, job.state, NEW, "billing")
    drag(root, NEW, "shipping")
    lessons(replace(job, dry_run=True))

    assert home_of(BY_REFERENCE, job) == "billing"


def rename(root, folder, name):
    (root / f".{folder}").rename(root / f".{name}")


def routed(job, **folders):
    routes = {category: Route(folder=folder) for category, folder in folders.items()}
    mailbox = Mailbox(name="default", routes=routes)
    return replace(job, mailbox=mailbox, selection=Job.of(mailbox).selection)


@pytest.mark.parametrize("seen_before", [True, False])
def test_renaming_a_folder_corrects_nothing(root, job, seen_before):
    lessons(job)
    deliver(root, job.state, NEW, "billing")
    if seen_before:
        lessons(job)
    for old, new in ("billing", "invoices"), ("invoices", "money"):
        rename(root, old, new)
        deliver(root, job.state, mail(f"Filed by the old rules in {old}"), old)
        assert lessons(job) == lessons(job) == []
        assert home_of(BY_REFERENCE, job) == new

    drag(root, NEW, "shipping")
    assert lessons(job) == [({"shipping"}, CORRECTION_WEIGHT)]


@pytest.mark.parametrize("seen_first", [True, False])
def test_mail_that_makes_a_renamed_folder_again_counts_for_the_new_name(root, job, seen_first):
    lessons(job)
    rename(root, "billing", "invoices")
    if seen_first:
        lessons(job)
    deliver(root, job.state, NEW, "billing")
    assert lessons(job) == []
    assert home_of(BY_REFERENCE, job) == home_of(BY_SUBJECT, job) == "invoices"

    drag(root, NEW, "billing")
    assert lessons(job) == lessons(job) == [({"invoices"}, 1)]
    rename(root, "invoices", "money")
    assert lessons(job) == lessons(job) == [({"money"}, 1)]
    drag(root, NEW, "money")
    assert lessons(job) == lessons(job) == [({"money"}, 1)]


@pytest.mark.parametrize("seen_first", [True, False])
@pytest.mark.parametrize(("folder", "weight"), [("invoices", 1), ("shipping", CORRECTION_WEIGHT)])
def test_such_mail_is_corrected_only_by_a_move_elsewhere(root, job, seen_first, folder, weight):
    deliver(root, job.state, mail("Earlier"), "billing")
    lessons(job)
    rename(root, "billing", "invoices")
    if seen_first:
        lessons(job)
    deliver(root, job.state, NEW, "billing")
    drag(root, NEW, folder)

    assert lessons(job) == lessons(job) == [({folder}, weight)]
    assert lessons(job, "Earlier") == []


@pytest.mark.parametrize(("folder", "weight"), [("contracts", 1), ("shipping", CORRECTION_WEIGHT)])
def test_our_filings_alone_show_a_renaming_only_by_a_new_name(root, job, folder, weight):
    deliver(root, job.state, NEW, "legal")
    lessons(job)
    drag(root, NEW, folder)
    deliver(root, job.state, mail("Filed by the old rules"), "legal")

    assert lessons(job) == [({folder}, weight)]


def test_deleting_the_folder_that_we_made_again_is_no_second_renaming(root, job):
    lessons(job)
    rename(root, "billing", "invoices")
    lessons(job)
    deliver(root, job.state, NEW, "billing")
    drag(root, NEW, "shipping")
    shutil.rmtree(root / ".billing")

    assert lessons(job) == [({"shipping"}, CORRECTION_WEIGHT)]


@pytest.mark.parametrize("cause", ["a person's filing", "a day has passed", "the new name is gone"])
def test_an_old_name_can_be_a_category_again(root, job, cause):
    lessons(job)
    rename(root, "billing", "invoices")
    lessons(job)
    deliver(root, job.state, NEW, "billing", ago=-2 * DAY if "day" in cause else 60)
    drag(root, NEW, "billing")
    if "person" in cause:
        write_maildir(root, {"billing": [theirs := mail("Filed by a person")]})
        lessons(job)
        drag(root, theirs, "Archive")
    elif "gone" in cause:
        shutil.rmtree(root / ".invoices")

    assert lessons(job) == [({"billing"}, 1)]


def test_an_old_name_that_a_person_made_again_is_still_a_category(root, job):
    lessons(job)
    rename(root, "billing", "billing 2024")
    Maildir(root).create("billing")
    lessons(job)
    deliver(root, job.state, NEW, "billing")
    drag(root, NEW, "billing")

    assert lessons(job) == [({"billing"}, 1)]
    assert home_of(BY_REFERENCE, job) == "billing"


@pytest.mark.parametrize(
    ("routes", "label"),
    [
        ({}, "Büro"),
        ({"desk": Route(folder="B&APw-ro")}, "desk"),
        ({"B&APw-ro": Route()}, "Büro"),
    ],
)
def test_a_folder_may_be_named_as_it_is_spelt_on_disk(root, job, routes, label):
    mailbox = Mailbox(name="default", routes=routes)
    selection = replace(Job.of(mailbox).selection, exclude=("Pers&APY-nlich",))
    job = replace(job, mailbox=mailbox, selection=selection)
    for name in ("B&APw-ro", "Pers&APY-nlich"):
        Maildir(root / name).add(None, mail(name))
    deliver(root, job.state, NEW, "B&APw-ro")
    deliver(root, job.state, wrong := mail("Misfiled"), "B&APw-ro")
    drag(root, wrong, "shipping")

    assert lessons(job) == lessons(job, "Pers&APY-nlich") == []
    assert lessons(job, "Misfiled") == [({"shipping"}, CORRECTION_WEIGHT)]
    assert lessons(job, "B&APw-ro") == [({label}, 1)]


def test_a_renamed_folder_that_was_made_again_is_not_learned_again(root, job):
    retrain(job)
    rename(root, "billing", "invoices")
    for raw in sorted_mail(3, ["billing"], start=3)["billing"]:
        deliver(root, job.state, raw, "billing")
        drag(root, raw, "billing")
    outcome = retrain(job)

    assert Classifier.load(job.rules).categories == ["invoices", "shipping", "technical"]
    assert any("in billing counts as invoices" in note for note in outcome.notes)


@pytest.mark.parametrize("corrected", [True, False])
def test_merging_folders_neither_makes_a_correction_nor_undoes_one(root, job, corrected):
    deliver(root, job.state, NEW, "billing")
    if corrected:
        drag(root, NEW, "shipping")
    before = lessons(job)
    for file in [*root.glob(".billing/cur/*"), *root.glob(".billing/new/*")]:
        file.rename(root / ".shipping" / file.parent.name / file.name)

    assert lessons(job) == before
    assert home_of(BY_REFERENCE, job) == "shipping"


def test_moving_the_only_message_of_a_folder_is_a_correction(root, job):
    deliver(root, job.state, NEW, "legal")
    lessons(job)
    drag(root, NEW, "shipping")

    assert lessons(job) == [({"shipping"}, CORRECTION_WEIGHT)]


def test_changing_a_routes_folder_corrects_nothing(root, job):
    deliver(root, job.state, NEW, "billing")
    assert lessons(routed(job, billing="finance")) == []

    rename(root, "billing", "money")
    assert lessons(routed(job, billing="money")) == []
    assert home_of(BY_REFERENCE, job) == "billing"


@pytest.mark.parametrize("theirs", ["shipping", None])
def test_a_thread_stays_corrected_after_its_message_is_archived(root, job, theirs):
    deliver(root, job.state, NEW, "billing")
    for folder in theirs, "Archive", "Trash":
        drag(root, NEW, folder)
        lessons(job)
        assert home_of(BY_REFERENCE, job) == home_of(BY_SUBJECT, job) == (theirs or "the inbox")


@pytest.mark.parametrize("name", ["invoices", "Trash.billing"])
def test_a_reply_does_not_bring_back_a_folder_that_is_gone(root, job, name):
    deliver(root, job.state, mail("Still there"), "shipping")
    deliver(root, job.state, NEW, "billing")
    drag(root, NEW, "Archive")
    lessons(job)
    assert home_of(BY_REFERENCE, job) == "billing"

    rename(root, "billing", name)
    lessons(job)
    assert home_of(BY_REFERENCE, job) is home_of(BY_SUBJECT, job) is None


def test_a_folder_that_we_made_again_does_not_get_its_archived_threads_back(root, job):
    deliver(root, job.state, NEW, "billing")
    drag(root, NEW, "Archive")
    lessons(job)
    rename(root, "billing", "invoices")
    deliver(root, job.state, mail("Filed by the old rules"), "billing")
    lessons(job)

    assert home_of(BY_REFERENCE, job) is None


def test_a_look_does_not_load_the_decisions_about_mail_that_is_gone(root, job, monkeypatch):
    deliver(root, job.state, NEW, "billing")
    gone = structs.replace(Journal(job.state).lookup("<new@example.net>")[0], message_id="")
    Journal(job.state).record(structs.replace(gone, topic=n, identity=n) for n in range(1000))
    rows, read = [], Database.read

    def counted(*arguments):
        rows.extend(found := read(*arguments))
        return found

    monkeypatch.setattr(Database, "read", counted)
    assert lessons(job) == []
    assert 0 < len(rows) < 100


def test_a_folder_that_we_made_during_the_look_is_not_gone(root, job):
    deliver(root, job.state, mail("Still there"), "shipping")
    corpus = read_corpus(job)
    deliver(root, job.state, NEW, "legal", ago=-1)
    study(corpus, job)

    assert home_of(BY_REFERENCE, job) == "legal"


def test_training_on_other_mail_leaves_our_threads_alone(tmp_path, job):
    deliver(tmp_path / "elsewhere", job.state, NEW, "legal")
    lessons(job)

    assert home_of(BY_REFERENCE, job) == "legal"
