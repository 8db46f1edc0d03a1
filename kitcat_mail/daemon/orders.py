"""What the main process and a worker say to each other. Each order gets one answer.

Both ends are our own processes, joined by a private socket, so pickle is safe here.
"""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from kitcat_mail.config import Config
from kitcat_mail.daemon.outcome import Counts
from kitcat_mail.rules import Classifier, RuleFile

SMTP_CLIENT, LMTP_CLIENT = b"S", b"L"
"""The byte that travels with a client's socket."""

PackedRules = dict[Path, dict[tuple[str, str], bytes]]
"""For each rules directory, a pickle of each file by its path and digest. One pickle for them all
would hold the interpreter, and with it the mail, for as long as it took to load."""


class Update(NamedTuple):
    config: Config | None  # None: as before
    rules: PackedRules


class Start(NamedTuple):
    update: Update
    runs_sources: bool
    first_time: bool
    """A worker that replaces another must carry on, whatever has broken since."""


class RulesInForce(NamedTuple):
    fingerprint: str
    rules: int
    categories: int


class Report(NamedTuple):
    """The answer to any order, unless that is the KitcatError which it raised."""

    rules: dict[Path, RulesInForce]
    counts: Counts
    problems: list[str]
    """With the journal, a source of mail, or a server that we hand mail to."""


Order = Start | Update | None  # None only asks for a Report


def pack(rules: Mapping[Path, list[RuleFile]], before: PackedRules) -> PackedRules:
    return {
        directory: {
            (key := (file.path, file.digest)): before.get(directory, {}).get(key)
            or pickle.dumps(file)
            for file in files
        }
        for directory, files in rules.items()
    }


def unpack(rules: PackedRules, before: Mapping[Path, Classifier]) -> dict[Path, Classifier]:
    """Reuses each file, and each whole classifier, that has not changed."""
    classifiers = {}
    for directory, packed in rules.items():
        old = before.get(directory)
        known = {(file.path, file.digest): file for file in old.files} if old else {}
        if old and known.keys() == packed.keys():
            classifiers[directory] = old
        else:
            files = [known.get(key) or pickle.loads(blob) for key, blob in packed.items()]
            classifiers[directory] = Classifier(files)
    return classifiers
