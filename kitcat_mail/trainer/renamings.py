"""Remembers that a folder was renamed or merged, for the mail that we still filed in its old name.

Until the rules follow a renaming, we make the old folder again. That mail belongs to the new name:
were it learned under the old one, the category would stay split in two.
"""

from collections.abc import Iterable, Mapping

from kitcat_mail.store.journal import DAY, Journal, short_key
from kitcat_mail.store.threads import Home, publish_homes, published_homes

# By then the learned rules have followed, and only a person's rule or route names the old folder.
_GRACE = 1 * DAY


class Renamings:
    """`in_use` are the categories that hold a person's filing, and so are not mere old names."""

    def __init__(self, journal: Journal, mailbox: str, in_use: Iterable[str]) -> None:
        # Each is kept as the home of the old name, in a mailbox that no delivery asks about.
        self._journal, self._ledger = journal, f"{mailbox}\nrenamings"
        self._in_use = set(map(short_key, in_use))
        self._homes = published_homes(journal, self._ledger)

    def new_name(self, category: str, filed: float) -> str | None:
        """Of a category that we filed a message under at some time."""
        home = self._homes.get(key := short_key(category))
        return home.category if home and filed < home.time and key not in self._in_use else None

    def add(self, heirs: Mapping[str, str], now: float) -> None:
        homes = {
            key: home._replace(category=heirs.get(home.category or "", home.category))
            for key, home in self._homes.items()
        }
        for old, new in heirs.items():
            homes[short_key(old)] = Home(new, 1.0, now + _GRACE, by_person=True)
        self._homes = {key: home for key, home in homes.items() if key not in self._in_use}

    def save(self) -> None:
        publish_homes(self._journal, self._ledger, self._homes)
