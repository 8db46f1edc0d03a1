"""When new rules count as worse. test_replacing.py has the gates within a whole training."""

from msgspec.structs import replace

from kitcat_mail.rules import Classifier, parse_rules
from kitcat_mail.trainer.gates import worse
from kitcat_mail.trainer.mail import read_mail
from support.folders import message

RULES = Classifier(
    [parse_rules("* -> billing\nparcel -> shipping @ 0.5\ncrash -> technical @ 0.5")]
)


def verdict(one_right_in):
    """Both sets get all of the old held-out mail right, and the new one only some of the new."""
    read = (read_mail(message("billing", number)) for number in range(350))
    mail = [replace(each, labels=frozenset({"billing"})) for each in read]
    before = {each.key: True for each in mail[:50]}
    held_out = {each.key: n % one_right_in == 0 for n, each in enumerate(mail[50:])}
    return worse(before, held_out, mail, RULES, RULES)


def test_mail_that_has_grown_harder_is_not_held_against_the_new_rules():
    assert verdict(one_right_in=2) is None


def test_rules_that_do_no_better_than_a_guess_are_worse_whatever_the_old_mail_says():
    assert "33% of held-out mail right, against 100%" in verdict(one_right_in=3)
