"""The earlier sets of learned rules, each a zip file in `rules/.history/`, and the way back.

A set is archived before it goes live, and a set that people have edited is archived before it is
replaced, so nothing that was in force is lost. Whoever changes `rules/learned/` holds the lock.
"""

import fcntl
import io
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec
from msgspec.structs import replace

from kitcat_mail.errors import KitcatError
from kitcat_mail.rules import LEARNED
from kitcat_mail.store.durable import replace_durably, write_durably
from kitcat_mail.store.journal import DAY
from kitcat_mail.trainer.edits import is_edited, seal_of
from kitcat_mail.trainer.learned import RuleSet, read_set, replace_learned, tidy_up

KEPT_NEWEST = 10
KEPT_DAYS = 14
_RECORD = "training.json"
_DAMAGE = (BadZipFile, zlib.error, KeyError, msgspec.DecodeError)


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """How a set came about. Stored as JSON, so a field added later needs a default."""

    number: int = 0
    time: float = 0.0
    replaced: int | None = None
    """The set that was in force before it."""
    edited: bool = False
    """Whether a person made it, by editing the set that it replaced."""
    method: str = ""
    recipe: str = ""
    """Equal for trainings from the same sources with the same options."""
    sizes: dict[str, int] = {}
    held_out: dict[str, bool] = {}
    digest: str = ""
    seals: dict[str, str] = {}


class History:
    def __init__(self, rules: Path) -> None:
        self._rules = rules
        self._directory = rules / ".history"
        self._hold = self._directory / "rolled-back"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other trainer. The kernel frees the lock of one that was killed."""
        self._directory.mkdir(parents=True, exist_ok=True)
        with (self._directory / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (self._directory / ".gitignore").write_text("*\n")
            tidy_up(self._rules)
            yield

    def records(self) -> list[Record]:
        """Of every set that can be read, newest first."""
        found = []
        for path in self._directory.glob("*.zip"):
            with suppress(FileNotFoundError, *_DAMAGE), ZipFile(path) as archive:
                found.append(msgspec.json.decode(archive.read(_RECORD), type=Record))
        return sorted(found, key=lambda record: -record.number)

    def origin(self, live: RuleSet) -> Record | None:
        """The set that these files are, or that they were edited from."""
        digest, held = digest_of(live), self.held
        seals = {name: seal for name, content in live.items() if (seal := seal_of(content))}

        def likeness(record: Record) -> tuple[bool, int, bool]:
            shared = len(record.seals.items() & seals.items())
            return record.digest == digest, shared, record.number == held

        nearest = max(self.records(), key=likeness, default=None)
        return nearest if nearest and any(likeness(nearest)[:2]) else None

    def original(self, name: str, seal: str) -> bytes | None:
        """The file that was installed under this name with this checksum."""
        for record in self.records():
            if record.seals.get(name) == seal:
                content = self._files(record.number)[name]
                if not (record.edited and is_edited(content)):
                    return content
        return None

    @property
    def held(self) -> int | None:
        """The set that a rollback restored, until a person trains again."""
        with suppress(FileNotFoundError, ValueError):
            return int(self._hold.read_text())
        return None

    def install(self, files: RuleSet, record: Record, live: RuleSet) -> tuple[Record, list[str]]:
        """Put a new set in place of `live`. Returns its record, and notes for the user."""
        before = self._keep(live)
        if before and files == live:
            edited = before.edited and any(map(is_edited, files.values()))
            record = replace(record, number=before.number, replaced=before.replaced, edited=edited)
            record, notes = self._save(files, record), []
        else:
            record = self._save(files, replace(record, replaced=before and before.number))
            notes = self._swap(files, live)
        self._hold.unlink(missing_ok=True)
        self._prune()
        return record, notes

    def roll_back(self, number: int | None = None) -> tuple[Record, list[str]]:
        """Restore a set exactly as it was: by default, the one before the set in force."""
        if not self._directory.exists():
            raise KitcatError(f"{self._rules} has no earlier rules to go back to")
        with self.locked():
            live = read_set(self._rules / LEARNED)
            before, records = self._keep(live), {r.number: r for r in self.records()}
            wanted = number or (before.replaced if before else max(records, default=None))
            if wanted not in records:
                missing = f"no set {number}" if number else "no earlier set"
                raise KitcatError(f"{self._rules} has {missing} (`rollback --list` shows them)")
            files = self._files(wanted)
            write_durably(self._hold, b"%d\n" % wanted)
            notes = self._swap(files, live)
        if before and any(is_edited(live[name]) and live[name] != files.get(name) for name in live):
            notes.append(f"any edits made since are out of force; set {before.number} holds them")
        return records[wanted], notes

    def _keep(self, live: RuleSet) -> Record | None:
        """The record of the set in force, which is archived now if people have changed it."""
        origin = self.origin(live)
        if not live or (origin and origin.digest == digest_of(live)):
            return origin
        replaced = origin.number if origin else None
        return self._save(
            live, replace(origin or Record(), number=0, replaced=replaced, edited=True)
        )

    def _swap(self, files: RuleSet, expected: RuleSet) -> list[str]:
        replaced = replace_learned(self._rules, files)
        if replaced != expected and (late := self._keep(replaced)):
            return [f"an edit saved just as the rules were replaced is only in set {late.number}"]
        return []

    def _save(self, files: RuleSet, record: Record) -> Record:
        taken = (int(path.stem) for path in self._directory.glob("*.zip") if path.stem.isdecimal())
        record = replace(
            record,
            number=record.number or max(taken, default=0) + 1,
            time=time.time(),
            digest=digest_of(files),
            seals={name: seal_of(content) for name, content in files.items()},
        )
        buffer = io.BytesIO()
        with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in {_RECORD: msgspec.json.encode(record), **files}.items():
                archive.writestr(name, content)
        replace_durably(self._path(record.number), buffer.getvalue(), self._directory / "draft")
        return record

    def _files(self, number: int) -> RuleSet:
        try:
            with ZipFile(self._path(number)) as archive:
                names = [name for name in archive.namelist() if name != _RECORD]
                return {Path(name).name: archive.read(name) for name in names}
        except _DAMAGE:
            raise KitcatError(f"{self._path(number)} is damaged") from None

    def _prune(self) -> None:
        """A watcher retrains many times a day, so the last set of each recent day is kept too."""
        records = self.records()
        last_of_day = {record.time // DAY: record.number for record in reversed(records)}
        kept = {last_of_day[day] for day in sorted(last_of_day)[-KEPT_DAYS:]}
        # An edited set is of no use without the set that shows what was edited.
        kept |= {r.replaced for r in records if r.replaced and (r.edited or r is records[0])}
        for record in records[KEPT_NEWEST:]:
            if record.number not in kept and not record.edited:
                self._path(record.number).unlink(missing_ok=True)

    def _path(self, number: int) -> Path:
        return self._directory / f"{number}.zip"


def digest_of(files: RuleSet) -> str:
    digest = sha256()
    for name, content in sorted(files.items()):
        digest.update(f"{name!a} {len(content)}\n".encode() + content)
    return digest.hexdigest()
