"""What has become of the mail that we filed, where the folders alone would mislead.

A folder that is renamed or merged takes our filings along, though nobody has judged them. Mail that
is archived or deleted leaves our decision behind, though it was corrected or its folder is gone.
Both show only against where each message was at the look before.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from kitcat_mail.config import Mailbox
from kitcat_mail.config.schema import plain_name
from kitcat_mail.store.journal import Filing, Journal
from kitcat_mail.store.threads import NOWHERE, Home, decided_homes, decided_keys, published_homes
from kitcat_mail.trainer.corpus import Corpus
from kitcat_mail.trainer.mail import Mail


def filed_at(mail: Mail, ours: Filing | None) -> float:
    """The time that a message's home bears."""
    return max(mail.date or mail.arrived or 0.0, ours.time if ours else 0.0)


class Whereabouts:
    """Create it before the corpus's own homes are published."""

    def __init__(
        self, journal: Journal, mailbox: Mailbox, corpus: Corpus, filings: Mapping[int, Filing]
    ) -> None:
        self._mailbox, self._corpus, self._filings = mailbox, corpus, filings
        self._journal = journal
        self._folders = set(map(plain_name, corpus.folders))
        self._published = published_homes(journal, mailbox.name)
        # Most decisions are about mail that is long gone, and to load them all takes seconds.
        keys = {mail.links.key for mail in corpus.mail if mail.links.key is not None}
        self._decided = decided_homes(journal, mailbox.name, keys | self._published.keys())
        self._heirs = dict(self._find_heirs())

    def filing(self, mail: Mail) -> Filing | None:
        """Our filing of a message, under the name that its folder has now."""
        ours = self._filings.get(mail.links.identity)
        before = self._before(mail)
        if ours and before and before.category and not before.by_person:
            category = self._heirs.get(before.category, before.category)
            if category in mail.labels:
                return ours._replace(folder=self._mailbox.folder_of(category))
        return ours

    def left_behind(self, homes: Mapping[int, Home], *, in_sight: bool) -> dict[int, Home]:
        """Homes to overrule those of our decisions whose mail is no longer among `homes`.

        A folder can be known to be gone only if those that the daemon files into are `in_sight`.
        """
        found, name, decisions = {}, self._mailbox.name, self._decided
        if in_sight:
            keys = decided_keys(self._journal, name, lambda each: not self._has_folder(each))
            decisions = decisions | decided_homes(self._journal, name, keys - decisions.keys())
        for key, decided in decisions.items():
            if key in homes or decided.time >= self._corpus.started:
                continue
            last = self._published.get(key, decided)
            if last.time < decided.time:
                last = decided
            if in_sight and last.category and not self._has_folder(last.category):
                last = NOWHERE._replace(time=last.time)
            if last != decided:
                found[key] = last
        return found

    def _before(self, mail: Mail) -> Home | None:
        """Where the message was at the last look, or else where we put it."""
        ours, key = self._filings.get(mail.links.identity), mail.links.key
        if key is not None:
            # The time tells it from other mail with the same Message-ID.
            published, decided = self._published.get(key), self._decided.get(key)
            if published and published.time == filed_at(mail, ours):
                return published
            if ours and decided and decided.time == ours.time:
                return decided
        return ours and Home(ours.folder, ours.confidence, ours.time, by_person=False)

    def _find_heirs(self) -> Iterator[tuple[str, str]]:
        """Each category whose folder was renamed or merged, with the one that has its mail now."""
        went: defaultdict[str, Counter[str]] = defaultdict(Counter)
        sizes, peoples = Counter[str](), set()
        for mail in self._corpus.mail:
            before = self._before(mail)
            if not (before and before.category):
                continue
            # Until the rules follow, we may file into the old name and so make that folder again.
            if before.category in mail.labels and mail.links.key not in self._published:
                continue
            went[before.category].update(mail.labels)
            sizes[before.category] += 1
            if before.by_person:
                peoples.add(before.category)
        for category, labels in went.items():
            heirs = [label for label, count in labels.items() if count == sizes[category]]
            # To take just our own filings out of a folder that stays is to correct them.
            as_a_whole = category in peoples or not self._has_folder(category)
            if len(heirs) == 1 and category not in labels and as_a_whole:
                yield category, heirs[0]

    def _has_folder(self, category: str) -> bool:
        return plain_name(self._mailbox.folder_of(category)) in self._folders
