"""Edits reach a running daemon, however they are saved, and a broken one changes nothing."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from kitcat_mail.daemon import reloading
from kitcat_mail.daemon.reloading import Reloader
from kitcat_mail.errors import KitcatError
from kitcat_mail.rules import Classifier
from support.daemon import transact
from support.mail import mail
from support.servers import wait_until

NEW = "freeze -> Bugs\n"


def by_truncating(rules):
    (rules / "Bugs.rules").write_text(NEW)


def by_renaming(rules):
    (rules / ".Bugs.rules.swp").write_text(NEW)
    (rules / ".Bugs.rules.swp").rename(rules / "Bugs.rules")


def by_deleting_and_creating(rules):
    (rules / "Bugs.rules").rename(rules / "Bugs.rules~")
    (rules / "Bugs.rules").write_text(NEW)


def as_a_new_file(rules):
    (rules / "More.rules").write_bytes(b"\xef\xbb\xbffreeze -> Bugs\r\n")


def by_training(rules):
    (rules / ".new").mkdir()
    (rules / ".new/Bugs.rules").write_text(NEW)
    (rules / ".new").rename(rules / "learned")


def by_replacing_the_folder(rules):
    shutil.rmtree(rules)
    rules.mkdir()
    (rules / "Bugs.rules").write_text(NEW)


class Follower:
    """The rules that a Reloader has put in force."""

    def __init__(self, config):
        self.reloader, self.refusal = Reloader(config), None
        self._apply(self.reloader.config, self.reloader.rules)
        self.reloader.start(self._apply)

    def _apply(self, config, rules):
        if config and self.refusal:
            raise self.refusal
        self.config = config or self.config
        self.classifier = Classifier(rules[self.config.mailbox().rules])

    def category(self, word):
        return self.classifier.classify(mail(body=word)).category


@pytest.fixture
def follow():
    followers = []
    yield lambda site: followers.append(Follower(site.config)) or followers[-1]
    for follower in followers:
        follower.reloader.stop()


@pytest.mark.parametrize(
    "save",
    [
        by_truncating,
        by_renaming,
        by_deleting_and_creating,
        as_a_new_file,
        by_training,
        by_replacing_the_folder,
    ],
)
def test_a_saved_rule_takes_effect_without_polling(site, follow, monkeypatch, save):
    monkeypatch.setattr(reloading, "POLL_SECONDS", 1000)
    site = site()
    follower = follow(site)
    save(site.rules)
    wait_until(lambda: follower.category("freeze") == "Bugs", "the new rule")


def test_a_swapped_symlink_is_noticed(site, follow):
    site = site()
    for version, word in (("v1", "hang"), ("v2", "freeze")):
        (site.rules / version).mkdir()
        (site.rules / version / "Linked.rules").write_text(f"{word} -> Bugs\n")
    (site.rules / "..data").symlink_to("v1")
    (site.rules / "Linked.rules").symlink_to("..data/Linked.rules")
    follower = follow(site)
    (site.rules / "..data_tmp").symlink_to("v2")
    (site.rules / "..data_tmp").rename(site.rules / "..data")
    wait_until(lambda: follower.category("freeze") == "Bugs", "the new rule")


def test_a_broken_file_keeps_its_last_good_version_while_others_change(site, follow):
    site = site()
    follower = follow(site)
    (site.rules / "Bugs.rules").write_text("crash & -> Bugs\n")
    site.config.write_text("")
    (site.rules / "Billing.rules").unlink()
    wait_until(lambda: follower.category("refund") is None, "the deletion")
    wait_until(lambda: len(follower.reloader.errors) == 2, "both errors")
    assert follower.category("crash") == "Bugs"
    by_truncating(site.rules)
    site.configure()
    wait_until(lambda: not follower.reloader.errors, "the errors to go")
    assert follower.category("freeze") == "Bugs"


def test_a_configuration_waits_for_the_files_that_it_names(site, follow):
    site = site()
    follower = follow(site)
    site.configure(rules="other")
    wait_until(lambda: follower.reloader.errors, "the missing folder to be reported")
    (site.directory / "other").mkdir()
    by_truncating(site.directory / "other")
    wait_until(lambda: follower.category("freeze") == "Bugs", "the other folder")


def test_a_refused_or_fixed_setting_is_reported(site, follow):
    site = site()
    follower = follow(site)
    follower.refusal = KitcatError("no such template")
    site.configure(shadow=True, workers=3)
    wait_until(lambda: "no such template" in str(follower.reloader.errors), "the refusal")
    assert not follower.reloader.config.mailbox().shadow
    follower.refusal = None
    follower.reloader.reload()
    wait_until(lambda: "'workers' needs a restart" in str(follower.reloader.errors), "the advice")
    assert (follower.config.mailbox().shadow, follower.config.workers) == (True, 1)


def test_a_port_that_stays_open_keeps_its_destination(serve):
    daemon = serve()
    daemon.configure(listen=["maildir:Maildir"], deliver=None)
    daemon.wait_for_log("error: ")
    assert daemon.send(mail())[0][0] == 250


def test_edits_reach_every_worker_and_open_connections_while_mail_flows(serve):
    daemon = serve(workers=2)
    clients = [daemon.connect(), daemon.connect(lmtp=True)]
    flowing = True

    def flow():
        sent = 0
        with daemon.connect() as client:
            while flowing:
                assert transact(client, mail())[0][0] == 250
                sent += 1
        return sent

    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(flow)
        try:
            by_renaming(daemon.rules)
            daemon.wait_for_log("reloaded 3 rules")
            daemon.configure(routes={"Bugs": "Engineering"})
            daemon.wait_for_log("reloaded the configuration")
            (daemon.rules / "Bugs.rules").write_text("freeze ->\n")
            daemon.wait_for_log("Bugs.rules:1:")
            daemon.process.send_signal(signal.SIGHUP)
            daemon.wait_for_log("Bugs.rules:1:", count=2)
        finally:
            flowing = False
    for client in clients:
        transact(client, mail(body="freeze"))
    stored = daemon.mail()
    assert (len(stored["Engineering"]), len(stored["INBOX"])) == (2, sent.result())
