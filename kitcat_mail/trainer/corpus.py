"""Reads a job's sources into labelled mail, parsing only what the cache lacks.

The result depends on the mail and the folders' names alone, not on the kind of source or the
order of its files. A message in several folders is one `Mail` with several labels.
"""

import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from kitcat_mail.parallel import map_messages
from kitcat_mail.store.roles import Role
from kitcat_mail.store.source import Entry, Folder, Source
from kitcat_mail.trainer.cache import Cache
from kitcat_mail.trainer.job import Job, Progress, quiet
from kitcat_mail.trainer.mail import Mail, by_age, read_mail

INBOX_WINDOW = 2000
_BATCH = 500

# A folder may hold a message twice, so a copy is known by its key and its number in the folder.
_Copies = dict[tuple[str, int], Mail]


@dataclass
class Corpus:
    mail: list[Mail] = field(default_factory=list)
    """Oldest first."""
    inbox: list[Mail] = field(default_factory=list)
    """The inbox's newest messages that are in no other folder. They are not learned from."""
    folders: list[str] = field(default_factory=list)
    """The name of every folder that was found."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why, by folder."""
    sizes: dict[str, int] = field(default_factory=dict)
    """How much sorted mail each source holds."""
    parsed: int = 0
    """How many messages were not in the cache."""
    started: float = field(default_factory=time.time)
    """When the listing began. Mail that moved since may show in its old place."""

    def omissions(self) -> str:
        """The end of an error message, for whoever wonders where their mail went."""
        if not self.folders:
            return "; no maildir, mbox, .eml or .txt file was found (unpack an archive first)"
        shown = [f"{name} ({why})" for name, why in islice(self.left_out.items(), 5)]
        more = ", ..." * (len(shown) < len(self.left_out))
        return f"; left out: {', '.join(shown)}{more}" if shown else ""


def read_corpus(job: Job, progress: Progress = quiet) -> Corpus:
    corpus = Corpus()
    filed: _Copies = {}
    inbox: _Copies = {}
    counts: Counter[str] = Counter()
    for spec in job.sources:
        with closing(job.open(spec)) as source, closing(Cache(job.cache, source.name)) as cache:
            listed = _list(source, job, cache, corpus)
            mail = _read(listed, cache, corpus, progress)
        corpus.sizes[source.name] = 0
        for folder, entries, labels in listed:
            if labels is None:
                _file(entries, mail, frozenset(), inbox)
            else:
                corpus.sizes[source.name] += len(entries)
                _file(entries, mail, labels, filed)
                counts[folder.name] += len(entries)
    corpus.left_out |= {name: "no mail in it" for name, count in counts.items() if not count}
    corpus.mail = sorted(filed.values(), key=by_age)
    corpus.inbox = sorted((inbox[copy] for copy in inbox.keys() - filed.keys()), key=by_age)
    return corpus


_Listed = list[tuple[Folder, list[Entry], frozenset[str] | None]]
"""Each folder to read, with its entries and its labels, which are None for the inbox."""


def _list(source: Source, job: Job, cache: Cache, corpus: Corpus) -> _Listed:
    listed: _Listed = []
    saved, versions = cache.listings.load(), set()
    folders = source.folders()
    corpus.folders += [folder.name for folder in folders]
    for folder in folders:
        if reason := job.selection.reason_to_skip(folder):
            corpus.left_out[folder.name] = reason
            if folder.role is not Role.INBOX:
                continue
        version = folder.version()
        entries = saved[version] if version in saved else folder.entries()
        if version is not None and version not in saved:
            cache.listings.add({version: entries})
        versions.add(version)
        if reason:
            newest = sorted(entries, key=lambda entry: entry.arrived or 0)[-INBOX_WINDOW:]
            listed.append((folder, newest, None))
        else:
            listed.append((folder, entries, job.selection.labels(folder, corpus.folders)))
    cache.listings.remove(saved.keys() - versions)
    return listed


def _read(listed: _Listed, cache: Cache, corpus: Corpus, progress: Progress) -> dict[str, Mail]:
    """The mail of every listed entry that is still there, by the entry's key."""
    mail = cache.mail.load()
    wanted = {entry.key for _, entries, _ in listed for entry in entries}
    cache.mail.remove(mail.keys() - wanted)
    done, total = 0, len(wanted - mail.keys())
    # Saving each batch lets a reading that was cut short carry on where it stopped.
    unread = _parse_missing(listed, mail)
    while batch := dict(islice(unread, _BATCH)):
        cache.mail.add(batch)
        mail |= batch
        done += len(batch)
        progress("Reading", done, total)
    corpus.parsed += done
    return mail


def _parse_missing(listed: _Listed, mail: dict[str, Mail]) -> Iterator[tuple[str, Mail]]:
    keys: deque[str] = deque()  # of the messages that are being parsed, in order

    def unread() -> Iterator[bytes]:
        met = set(mail)
        for folder, entries, _ in listed:
            if missing := [entry for entry in entries if entry.key not in met]:
                for entry, raw in folder.read(missing):
                    met.add(entry.key)
                    keys.append(entry.key)
                    yield raw

    for message in map_messages(read_mail, unread()):
        yield keys.popleft(), message


def _file(
    entries: list[Entry], mail: dict[str, Mail], labels: frozenset[str], copies: _Copies
) -> None:
    """Add one folder's messages, merging each with its copies in other folders."""
    numbers: Counter[str] = Counter()
    for entry in entries:
        if (message := mail.get(entry.key)) is None:
            continue
        numbers[message.key] += 1
        copy = message.key, numbers[message.key]
        if other := copies.get(copy):
            copies[copy] = replace(
                other,
                labels=other.labels | labels,
                seen=other.seen or entry.seen,
                answered=other.answered or entry.answered,
            )
        else:
            copies[copy] = replace(
                message,
                labels=labels,
                seen=entry.seen,
                answered=entry.answered,
                arrived=entry.arrived,
            )
