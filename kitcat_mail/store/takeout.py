"""Read a Gmail Takeout export: one mbox, with each message's labels in a header.

Each label is shown as a folder, as Gmail's own IMAP server shows it.
"""

import csv
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import msgspec

from kitcat_mail.message import parse
from kitcat_mail.store.mbox import MboxFolder, scan
from kitcat_mail.store.roles import Role, role_of
from kitcat_mail.store.source import Entry

_LABELS = re.compile(rb"^X-Gmail-Labels:.*(?:\n[ \t].*)*", re.MULTILINE | re.IGNORECASE)
_GMAIL_SEPARATOR = re.compile(rb"From \d+@xxx ")
# Labels that Gmail applies by itself, in the account's language.
_UNREAD = re.compile(r"unread|ungelesen|non lus?|no leídos?", re.IGNORECASE)
_AUTOMATIC = re.compile(
    rf"{_UNREAD.pattern}|important|starred|opened|archived|chats?|snoozed|scheduled|muted|imap_.*"
    r"|wichtig|markiert|geöffnet|archiviert|ouverts?|archivés?"
    r"|importantes?|destacados?|abiertos?|archivados?"
    r"|(category|kategorie|catégorie|categoría|categoria)[ _:\u00a0].*",
    re.IGNORECASE,
)
_HIDING = {Role.TRASH, Role.JUNK, Role.DRAFTS}
_UNLABELLED = "All Mail"


@dataclass
class LabelFolder(MboxFolder):
    labelled: list[Entry]

    def version(self) -> None:
        return None

    def entries(self) -> list[Entry]:
        return self.labelled


def has_labels(start: bytes) -> bool:
    return _LABELS.search(start) is not None


def written_by_gmail(start: bytes) -> bool:
    return _GMAIL_SEPARATOR.match(start) is not None and has_labels(start)


def label_folders(path: Path) -> list[LabelFolder]:
    by_label: dict[str, list[Entry]] = defaultdict(list)
    with path.open("rb") as file:
        for stored in scan(file):
            if entry := stored.entry():
                header = _LABELS.search(stored.headers())
                labels = _labels(header[0]) if header else []
                entry = msgspec.structs.replace(entry, seen=not any(map(_UNREAD.fullmatch, labels)))
                for label in labels or [_UNLABELLED]:
                    by_label[label].append(entry)
    return [
        LabelFolder(label, _role(label), path, entries)
        for label, entries in sorted(by_label.items())
    ]


@lru_cache(maxsize=1024)
def _labels(header: bytes) -> list[str]:
    value = parse(header + b"\n\n").header("x-gmail-labels")
    # A label with a comma in it is quoted.
    fields = next(csv.reader([" ".join(value.split())[:10_000]], skipinitialspace=True))
    labels = [label for field in fields if (label := field.strip())]
    # Mail in Trash or Spam keeps its labels, but Gmail no longer shows it under them.
    return [label for label in labels if role_of(label) in _HIDING] or labels


def _role(label: str) -> Role | None:
    return Role.FLAGGED if _AUTOMATIC.fullmatch(label) else role_of(label)
