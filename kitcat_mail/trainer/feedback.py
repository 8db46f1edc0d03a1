"""Tells a person's filing from our own, by comparing the folders with the journal.

    a message is...                      as an example        as its conversation's home
    not in the journal                   counts once          a person's
    not where we put it (a correction)   weighs more          a person's
    where we put it, and read since      counts once          ours
    otherwise (an echo)                  does not count       ours

A message that a person took back to the inbox is a correction that belongs to no category.
"""

from contextlib import closing

from msgspec.structs import replace

from kitcat_mail.config import Mailbox
from kitcat_mail.names import plain_name
from kitcat_mail.store.journal import Filing, Journal
from kitcat_mail.store.threads import TOPIC_LIFETIME, Home, publish_homes
from kitcat_mail.trainer.corpus import Corpus
from kitcat_mail.trainer.job import Job, own_folders
from kitcat_mail.trainer.mail import Mail, by_age
from kitcat_mail.trainer.whereabouts import Whereabouts, filed_at

CORRECTION_WEIGHT = 3.0
SETTLING_SECONDS = 5.0
"""A message may still be on its way out of the inbox this long after our decision."""
_INBOX = "inbox"


class Feedback:
    """What filed mail teaches, gathered a message at a time, oldest first."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self.examples: list[Mail] = []
        self.by_people: list[Mail] = []
        """The examples that a person filed, rather than just read."""
        self.homes: dict[int, Home] = {}
        self.renamed: dict[str, str | None] = {}
        """Each folder that we made again after it was renamed, with its new name."""
        self.unsettled = False
        """Whether some mail was filed too recently to say why it is in the inbox."""

    def take(self, mail: Mail, ours: Filing | None = None) -> dict[int, Home]:
        """Take a message as it is filed now and as we filed it. Returns the homes that it sets."""
        when = filed_at(mail, ours)
        if ours is None or self.is_correction(mail, ours):
            self.examples.append(replace(mail, weight=CORRECTION_WEIGHT) if ours else mail)
            self.by_people.append(self.examples[-1])
            home = Home(min(mail.labels, default=None), 1.0, when, by_person=True)
        else:
            read_since = (mail.seen or mail.answered) and not ours.already_read
            if read_since or len(mail.labels) > 1:
                self.examples.append(mail)
            here = (label for label in sorted(mail.labels) if self._is_at(label, ours))
            home = Home(next(here, None), ours.confidence, when, by_person=False)
        if home.category is None and not (ours and home.by_person):
            return {}  # nobody has said where its replies belong
        homes = {}
        if mail.links.key is not None:
            homes[mail.links.key] = home
        if mail.links.topic is not None:
            homes[mail.links.topic] = self._topic_home(mail, home, self.homes.get(mail.links.topic))
        self.homes |= homes
        return homes

    def is_correction(self, mail: Mail, ours: Filing) -> bool:
        if not mail.labels:
            return ours.folder is not None and plain_name(ours.folder) != _INBOX
        return not any(self._is_at(label, ours) for label in mail.labels)

    def _is_at(self, category: str, ours: Filing) -> bool:
        return plain_name(self._mailbox.folder_of(category)) == plain_name(ours.folder or _INBOX)

    def _topic_home(self, mail: Mail, home: Home, before: Home | None) -> Home:
        ongoing = before and before.time >= home.time - TOPIC_LIFETIME
        if before and ongoing and before.by_person and mail.links.topics and not home.by_person:
            # A reply that we sent after the others must not undo a correction to one of them.
            return before._replace(time=home.time)
        return home


def study(corpus: Corpus, job: Job) -> list[Mail]:
    """The mail to learn from, weighted."""
    return gather(corpus, job).examples


def gather(corpus: Corpus, job: Job) -> Feedback:
    """Take the whole corpus, and tell the daemon where conversations now live."""
    name, feedback = job.mailbox.name, Feedback(job.mailbox)
    if job.state is None:
        for mail in corpus.mail:
            feedback.take(mail)
        return feedback
    with closing(Journal.unhurried(job.state)) as journal:
        filings = journal.filings(name, (m.links.identity for m in corpus.mail + corpus.inbox))
        whereabouts = Whereabouts(journal, job.mailbox, corpus, filings)
        taken_back = []
        for mail in corpus.inbox:
            if (ours := filings.get(mail.links.identity)) and feedback.is_correction(mail, ours):
                if ours.time < corpus.started - SETTLING_SECONDS:
                    taken_back.append(mail)
                else:
                    feedback.unsettled = True
        present = {}
        for mail in sorted(corpus.mail + taken_back, key=by_age):
            if not (ours := whereabouts.filing(mail)):
                feedback.take(mail)
                continue
            present[mail.links.identity] = ours
            meant, ours = whereabouts.as_meant(mail, ours)
            feedback.take(meant, ours)
            if meant is not mail:
                feedback.renamed |= dict.fromkeys(mail.labels - meant.labels, ours.folder)
        # With no mail at all, a disk is more likely unmounted than every folder emptied.
        if corpus.mail and not job.dry_run:
            in_sight = bool(present or {*own_folders(job.mailbox)} & {*job.sources})
            left_behind = whereabouts.left_behind(feedback.homes, in_sight=in_sight)
            # The homes go last: the old ones are what shows a renaming.
            whereabouts.renamings.save()
            journal.keep_filings(name, present)
            publish_homes(journal, name, left_behind | feedback.homes)
    return feedback
