"""What has become of the mail that we filed, where the folders alone would mislead.

A folder that is renamed or merged takes our filings along, though nobody has judged them. Mail that
is archived or deleted leaves our decision behind, though it was corrected or its folder is gone.
Both show only against where each message was at the look before.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from kitcat_mail.config import Mailbox
from kitcat_mail.names import plain_name
from kitcat_mail.store.journal import Filing, Journal
from kitcat_mail.store.threads import NOWHERE, Home, decided_homes, decided_keys, published_homes
from kitcat_mail.trainer.corpus import Corpus
from kitcat_mail.trainer.mail import Mail
from kitcat_mail.trainer.renamings import Renamings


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
        self.renamings = Renamings(journal, mailbox.name, self._filed_by_people())
        self._heirs = dict(self._find_heirs())
        # We make a folder only to file mail in it, so an empty one was kept or made by a person.
        held = {label for mail in corpus.mail for label in mail.labels}
        kept = set(filter(self._has_folder, self._heirs.keys() - held))
        renamed = {old: new for old, new in self._heirs.items() if old not in kept}
        self.renamings.add(renamed, corpus.started)

    def filing(self, mail: Mail) -> Filing | None:
        """Our filing of a message, under the name that its folder has now."""
        ours = self._filings.get(mail.links.identity)
        before = self._before(mail)
        if ours and before and before.category and not before.by_person:
            renamed = self.renamings.new_name(before.category, ours.time)
            category = self._heirs.get(before.category, renamed or before.category)
            if category in mail.labels:
                return ours._replace(folder=self._mailbox.folder_of(category))
        return ours

    def as_meant(self, mail: Mail, ours: Filing) -> tuple[Mail, Filing]:
        """Mail that we filed under a folder's old name, as if we had known the new one."""
        for old, new in self._old_names(mail):
            if self._has_folder(new):
                labels = mail.labels - {old} | {new}
                folder = self._mailbox.folder_of(new)
                return replace(mail, labels=labels), ours._replace(folder=folder)
        return mail, ours

    def left_behind(self, homes: Mapping[int, Home], *, in_sight: bool) -> dict[int, Home]:
        """Homes to overrule those of our decisions whose mail is no longer among `homes`.

        A folder can be known to be gone only if those that the daemon files into are `in_sight`.
        """
        found, name, decisions = {}, self._mailbox.name, self._decided
        if in_sight:
            keys = decided_keys(self._journal, name, self._is_gone)
            decisions = decisions | decided_homes(self._journal, name, keys - decisions.keys())
        for key, decided in decisions.items():
            if key in homes or decided.time >= self._corpus.started:
                continue
            last = self._published.get(key, decided)
            if last.time < decided.time:
                last = decided
            if in_sight and last.category and self._is_gone(last.category, last.time):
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
        seen: defaultdict[str, list[Mail]] = defaultdict(list)
        unseen: defaultdict[str, list[Mail]] = defaultdict(list)
        peoples, refilled = set(), set()
        for mail in self._corpus.mail:
            before = self._before(mail)
            if not (before and before.category) or self._old_names(mail):
                continue
            if mail.links.key in self._published:
                seen[before.category].append(mail)
            elif before.category in mail.labels:
                refilled.add(before.category)  # until the rules follow, we file in the old name
            elif not self.renamings.new_name(before.category, before.time):
                unseen[before.category].append(mail)
            if before.by_person:
                peoples.add(before.category)
        known = {home.category for home in self._published.values()}
        # Mail that we filed since the last look may have been corrected, so it has the lesser say.
        for category, went in (unseen | seen).items():
            labels = Counter(label for mail in went for label in mail.labels)
            heirs = [label for label, count in labels.items() if count == len(went)]
            if len(heirs) != 1 or category in labels:
                continue
            made_again = category in refilled and category in seen and heirs[0] not in known
            # To take just our own filings out of a folder that stays is to correct them.
            if category in peoples or made_again or not self._has_folder(category):
                yield category, heirs[0]

    def _filed_by_people(self) -> set[str]:
        """The categories that hold any mail which we did not put there."""
        pairs: set[tuple[str, str | None]] = set()
        for mail in self._corpus.mail:
            ours = self._filings.get(mail.links.identity)
            pairs.update((label, ours.folder if ours else None) for label in mail.labels)
        return {
            label
            for label, folder in pairs
            if plain_name(folder or "") != plain_name(self._mailbox.folder_of(label))
        }

    def _old_names(self, mail: Mail) -> list[tuple[str, str]]:
        """Any label that a message has only because we were slow to follow, with its new name."""
        if not (ours := self._filings.get(mail.links.identity)):
            return []
        names = ((old, self.renamings.new_name(old, ours.time)) for old in mail.labels)
        return [(old, new) for old, new in names if new]

    def _is_gone(self, category: str, filed: float = 0.0) -> bool:
        return not self._has_folder(category) or bool(self.renamings.new_name(category, filed))

    def _has_folder(self, category: str) -> bool:
        return plain_name(self._mailbox.folder_of(category)) in self._folders
