"""Keeps the configuration and the rules in force the same as their files.

Editors save by rename, by truncating, or by deleting and creating, and Kubernetes swaps a symlink.
So events only say when to look. What counts is that the files' stat data have changed and have
then held still. Whatever has a mistake keeps its last good version.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kitcat_mail.config import Config, load
from kitcat_mail.errors import KitcatError
from kitcat_mail.rules import LEARNED, RuleFile, RuleFolder
from kitcat_mail.rules.folder import Signature, signature_of
from kitcat_mail.watching import SAVES, Watch

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
STILL_SECONDS = 0.1
_MOST_WAITS = 5  # a file that never holds still must not hold up the others
_FIXED_AT_START = ("listen", "state", "workers", "metrics", "log", "retention_days")

Rules = dict[Path, list[RuleFile]]
Apply = Callable[[Config | None, Rules], None]
"""Puts rules in force, with a new configuration if there is one. May raise KitcatError."""

_Stats = dict[Path, Signature | None]


class Reloader:
    """Reads the files at once, and raises KitcatError if any has a mistake."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        own_stats = _stats([self._path])
        self.config = self._latest = load(path)
        self._folders: dict[Path, RuleFolder] = {}
        # Taken before reading, so that a change in between is not missed.
        self._seen = self._settings_stats() | own_stats, self._rules_stats()
        self._folders = self._folders_of(self.config)
        self._config_errors: list[str] = []
        self.errors: list[str] = []
        """What is in the files but not in force, and why."""
        self._wake = threading.Event()
        self._asked = self._stopping = False

    @property
    def rules(self) -> Rules:
        return _rules(self._folders)

    def start(self, apply: Apply) -> None:
        self._apply = apply
        self._thread = threading.Thread(target=self._run, name="reloader", daemon=True)
        self._thread.start()

    def reload(self) -> None:
        """Read everything again, changed or not."""
        self._asked = True
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        self._thread.join()

    def _run(self) -> None:
        watch = self._watch()
        while not self._stopping:
            try:
                if self._look():
                    watch.close()
                    watch = self._watch()  # directories may have been replaced
                    continue
            except Exception:
                log.exception("a reload failed")
            self._wake.wait(POLL_SECONDS)
            self._wake.clear()
        watch.close()

    def _watch(self) -> Watch:
        names = {path.name for path in self._seen[0]} | {LEARNED}

        def on_change(path: str) -> None:
            # The configuration may share its directory with a busy log.
            if path.lower().endswith(".rules") or os.path.basename(path) in names:
                self._wake.set()

        directories = {self._path.parent, *self._folders, *(d / LEARNED for d in self._folders)}
        return Watch(directories, on_change, SAVES)

    def _look(self) -> bool:
        asked, self._asked = self._asked, False
        stats = self._settings_stats(), self._rules_stats()
        if stats == self._seen and not asked:
            return False
        for _ in range(0 if asked else _MOST_WAITS):
            time.sleep(STILL_SECONDS)
            before, stats = stats, (self._settings_stats(), self._rules_stats())
            if stats == before:
                break
        settings_changed, self._seen = stats[0] != self._seen[0], stats
        rules_changed = sum(folder.refresh() for folder in self._folders.values())
        configured = (settings_changed or asked) and self._reload_settings()
        if rules_changed and not configured:
            self._apply(None, self.rules)
        self._report_errors(repeat=asked)
        if configured or rules_changed:
            count = sum(len(file.rules) for files in self.rules.values() for file in files)
            what = "the configuration and " if configured else ""
            log.info("reloaded %s%d rule%s", what, count, "" if count == 1 else "s")
        return True

    def _reload_settings(self) -> bool:
        try:
            self._latest = load(self._path)
            fixed = {key: getattr(self.config, key) for key in _FIXED_AT_START}
            config = replace(self._latest, **fixed)
            if config.listen and not config.delivers:  # every recipient would be refused
                raise KitcatError(f"{self._path}: removing 'listen' and 'deliver' needs a restart")
            folders = self._folders_of(config)
            self._apply(config, _rules(folders))
        except KitcatError as error:
            self._config_errors = [f"{error}; the last good configuration stays in force"]
            return False
        self.config, self._folders = config, folders
        self._config_errors = [
            f"{self._path}: the change of '{key}' needs a restart"
            for key in _FIXED_AT_START
            if getattr(self._latest, key) != fixed[key]
        ]
        return True

    def _report_errors(self, repeat: bool) -> None:
        errors = self._config_errors + [
            f"{error}; its last good version, if any, stays in force"
            for folder in self._folders.values()
            for error in folder.errors
        ]
        for error in errors:
            if repeat or error not in self.errors:
                log.error("%s", error)
        self.errors = errors

    def _folders_of(self, config: Config) -> dict[Path, RuleFolder]:
        folders = {}
        for directory in {mailbox.rules for mailbox in config.mailboxes.values()}:
            folders[directory] = self._folders.get(directory) or RuleFolder(directory)
            if directory not in self._folders:
                folders[directory].load()
        return folders

    def _settings_stats(self) -> _Stats:
        """The configuration and the files that it names, even if those kept it out of force."""
        paths = [self._path]
        if tls := self._latest.tls:
            paths += filter(None, [tls.certificate, tls.key])
        for mailbox in self._latest.mailboxes.values():
            paths += [route.reply.template for route in mailbox.routes.values() if route.reply]
            if self._folders and mailbox.rules not in self._folders:
                paths += _rule_paths(mailbox.rules)
        return _stats(paths)

    def _rules_stats(self) -> _Stats:
        directories = {mailbox.rules for mailbox in self.config.mailboxes.values()}
        return _stats([path for directory in directories for path in _rule_paths(directory)])


def _rules(folders: dict[Path, RuleFolder]) -> Rules:
    return {directory: folder.files for directory, folder in folders.items()}


def _rule_paths(rules: Path) -> list[Path]:
    paths = [rules]
    for directory in (rules, rules / LEARNED):
        with suppress(OSError):
            paths += [path for path in directory.iterdir() if path.suffix.lower() == ".rules"]
    return paths


def _stats(paths: list[Path]) -> _Stats:
    stats: _Stats = dict.fromkeys(paths)
    for path in paths:
        with suppress(OSError):
            stats[path] = signature_of(path)
    return stats
