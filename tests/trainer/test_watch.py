"""The watcher's schedule, with its steps taken by hand at chosen times."""

import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from kitcat_mail.trainer.job import Job
from kitcat_mail.trainer.watch import LEISURE_SECONDS, Watcher
from support.cli import run
from support.folders import message, sorted_mail, write_maildir
from support.learning import deliver, drag

NEW = message("billing", 100)


class Harness:
    def __init__(self, directory):
        self.root, self.state = directory / "Maildir", directory / "var"
        self.wake, self._outcomes, self._ahead = threading.Event(), [], 0
        job = Job((str(self.root),), directory / "rules", state=self.state)
        self.watcher = Watcher(job, lambda outcome: self.report(outcome), self.wake)

    def report(self, outcome):
        self._outcomes.append(outcome)

    def step(self, seconds=LEISURE_SECONDS / 2):
        """Skip ahead, and return the outcome of a retrain if there is one."""
        self._ahead += seconds
        self.watcher.step(time.monotonic() + self._ahead)
        return self._outcomes.pop() if self._outcomes else None


@pytest.fixture
def empty(tmp_path):
    harness = Harness(tmp_path)
    with closing(harness.watcher):
        yield harness


@pytest.fixture
def trained(empty):
    write_maildir(empty.root, sorted_mail(5))
    assert empty.step().status == "installed"
    return empty


def test_our_own_deliveries_cause_no_retrain(trained):
    deliver(trained.root, trained.state, NEW, "billing")
    deliver(trained.root, trained.state, message("billing", 101), None)

    assert not trained.step()
    assert not trained.step(2 * LEISURE_SECONDS)


def test_a_correction_is_learned_at_once_and_mere_reading_at_leisure(trained):
    deliver(trained.root, trained.state, NEW, "billing")
    drag(trained.root, NEW, "billing")
    assert not trained.step()
    assert trained.step(LEISURE_SECONDS)

    drag(trained.root, NEW, "shipping")
    assert trained.step()
    assert not trained.step(2 * LEISURE_SECONDS)


def test_a_move_wakes_the_watcher(trained):
    trained.wake.clear()
    drag(trained.root, message("billing", 0), "shipping")

    assert trained.wake.wait(60)


def test_it_outlasts_a_source_that_is_missing_too_small_or_gone(empty, caplog):
    assert not empty.step()
    assert not empty.step()
    assert caplog.text.count("no such file") == 1

    write_maildir(empty.root, sorted_mail(5, ["billing"]))
    assert not empty.step()
    assert "too little sorted mail" in caplog.text

    write_maildir(empty.root, sorted_mail(5))
    assert empty.step().status == "installed"

    away = empty.root.rename(empty.root.with_name("unmounted"))
    assert not empty.step()
    away.rename(empty.root)
    write_maildir(empty.root, sorted_mail(5, ["jobs"]))
    assert "jobs" in empty.step().rule_counts


def test_a_report_that_cannot_be_printed_is_no_reason_to_train_again(empty, caplog, monkeypatch):
    write_maildir(empty.root, sorted_mail(5))
    with monkeypatch.context() as full:
        full.setattr(empty, "report", lambda _: Path("/dev/full").write_text("Learned"))
        empty.step()

    assert "No space left" in caplog.text
    assert not empty.step()


def test_a_mistyped_source_is_an_error_at_the_start(tmp_path):
    done = run("train", "--watch", "Maildri", cwd=tmp_path, status=1)

    assert "Maildri: no such file or directory" in done.stderr
