from msgspec.structs import replace

from kitcat_mail.learn.options import Options
from kitcat_mail.trainer import replay as replaying
from kitcat_mail.trainer.fitting import fit
from kitcat_mail.trainer.mail import by_age, read_mail
from kitcat_mail.trainer.replay import MAX_RETRAINS, replay
from support.folders import sorted_mail
from support.mail import mail


def labelled(folders):
    found = [(read_mail(raw), name) for name, messages in folders.items() for raw in messages]
    return sorted((filed_in(name, message) for message, name in found), key=by_age)


def filed_in(folder, message):
    return replace(message, labels=frozenset([folder]))


def answers(test):
    return [(each.best, each.confidence) for each in replay(TRAIN, test, Options(), 0.8)]


TRAIN = labelled(sorted_mail(10))


def test_no_decision_depends_on_its_own_label_or_a_later_one():
    # One conversation, in which both the thread and the retrained rules would pass a label on.
    chain = [{"Message-ID": f"<{n}@x>", "In-Reply-To": f"<{n - 1}@x>"} for n in range(3)]
    test = [filed_in("billing", read_mail(mail("Zebra", headers=headers))) for headers in chain]
    honest = answers(test)

    for changed in range(len(test)):
        tampered = answers(test[:changed] + [filed_in("secret", m) for m in test[changed:]])
        assert tampered[: changed + 1] == honest[: changed + 1]
        assert all(best == "secret" for best, _ in tampered[changed + 1 :])


def test_it_retrains_at_most_20_times_and_only_on_mail_already_decided(monkeypatch):
    # Each goes to a folder of its own, so each is a mistake and asks for a retrain.
    test = [filed_in(each.key, each) for each in labelled(sorted_mail(12, start=10))]
    decided, trainings = [], []

    def watched_fit(examples, *arguments):
        trainings.append({each.key for each in examples} - {each.key for each in TRAIN})
        assert trainings[-1] == {each.key for each in test[: len(decided)]}
        return fit(examples, *arguments)

    monkeypatch.setattr(replaying, "fit", watched_fit)
    for decision in replay(TRAIN, test, Options(), 0.8):
        decided.append(decision)

    assert len(trainings) == 1 + MAX_RETRAINS == 21
