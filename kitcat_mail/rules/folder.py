"""Reads a rules folder: `*.rules` by people, and `learned/*.rules` by the trainer.

On a refresh, a file that has become unreadable or wrong keeps its last good version. The trainer
swaps `learned/` whole, and a reading that straddles a swap is done again, so the rules never mix
two trainings.
"""

import os
from pathlib import Path

from kitcat_mail.errors import FileError, KitcatError
from kitcat_mail.rules.categories import SUFFIX
from kitcat_mail.rules.model import RuleFile
from kitcat_mail.rules.parser import forget_parsed, parse_rules
from kitcat_mail.rules.skimming import Skimmer
from kitcat_mail.textfile import read_text

LEARNED = "learned"
MAX_FILE_SIZE = 64 * 1024 * 1024

Signature = tuple[int, int, int, int]


class RuleFolder:
    """The last good version of each rule file in a directory."""

    def __init__(self, directory: Path, skimmer: Skimmer | None = None) -> None:
        self.directory, self._skimmer = directory, skimmer
        self.errors: list[KitcatError] = []
        """What was wrong at the last refresh."""
        self._good: dict[str, RuleFile] = {}
        self._signatures: dict[str, Signature] = {}

    @property
    def files(self) -> list[RuleFile]:
        return list(self._good.values())

    def load(self) -> list[RuleFile]:
        """Read the folder, and raise the first error if there is any."""
        self.refresh()
        if self.errors:
            raise self.errors[0]
        return self.files

    def refresh(self) -> bool:
        """Parse what has changed, and say whether the rules in force now differ. Never raises."""
        while True:
            training = _identity(self.directory / LEARNED)
            good, signatures = self._read_all()
            if training == _identity(self.directory / LEARNED):
                break
        forget_parsed()
        changed = _digests(good) != _digests(self._good)
        self._good, self._signatures = good, signatures
        return changed

    def _read_all(self) -> tuple[dict[str, RuleFile], dict[str, Signature]]:
        self.errors, learned = [], self.directory / LEARNED
        try:
            names = rule_files(self.directory)
            # A link that no longer leads anywhere is a fault, not a wish to drop the rules.
            if learned.is_dir() or (learned.is_symlink() and any(f.learned for f in self.files)):
                names += [f"{LEARNED}/{name}" for name in rule_files(learned)]
        except OSError as error:
            problem = f"cannot read the rules folder {error.filename}: {error.strerror}"
            self.errors.append(KitcatError(problem))
            return self._good, self._signatures
        good, signatures = {}, {}
        for name in names:
            path = self.directory / name
            try:
                signature = signature_of(path)
                unchanged = self._signatures.get(name) == signature
                good[name] = self._good[name] if unchanged else self._read(name)
                signatures[name] = signature
                continue
            except FileError as error:
                self.errors.append(FileError(path, *error.args[1:]))
            except OSError as error:
                self.errors.append(KitcatError(f"cannot read {path}: {error.strerror}"))
            if name in self._good:
                good[name] = self._good[name]
        return good, signatures

    def _read(self, name: str) -> RuleFile:
        path, learned = self.directory / name, name.startswith(f"{LEARNED}/")
        if path.is_fifo():  # to open it would wait for a writer
            raise FileError(path, 1, 1, "this is a named pipe", "rules go in an ordinary file")
        text = read_text(path, MAX_FILE_SIZE)
        return parse_rules(text, name, learned=learned, skimmer=self._skimmer)


def signature_of(path: Path) -> Signature:
    """What differs once a file has changed, however it was saved."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def rule_files(directory: Path) -> list[str]:
    """Leaves out the hidden lock and swap files of editors."""
    names = sorted(os.listdir(directory))
    return [name for name in names if name.lower().endswith(SUFFIX) and name[0] not in ".#"]


def _identity(directory: Path) -> tuple[int, int] | None:
    try:
        status = directory.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def _digests(files: dict[str, RuleFile]) -> dict[str, str]:
    return {name: file.digest for name, file in files.items()}
