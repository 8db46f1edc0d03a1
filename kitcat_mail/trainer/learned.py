"""Reads `rules/learned/`, and replaces it whole.

The new set is written beside the old one, and the two directories change places in one step. A
reader, or a trainer that is killed at any moment, therefore finds one whole set or the other.
"""

import ctypes
import os
import shutil
import sys
from pathlib import Path

from kitcat_mail.rules import LEARNED
from kitcat_mail.rules.folder import rule_files
from kitcat_mail.store.durable import sync_directory, write_durably

RuleSet = dict[str, bytes]
"""The contents of each rule file, by its name."""

_AT_FDCWD, _EXCHANGE = -100, 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


def read_set(directory: Path) -> RuleSet:
    """A link that leads nowhere is no file, and a missing directory has none."""
    paths = [directory / name for name in rule_files(directory)] if directory.exists() else []
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def replace_learned(rules: Path, files: RuleSet) -> RuleSet:
    """Put the set in force, and return the one that was in force at that very moment."""
    live, staged, _ = _places(rules)
    if live.exists():  # for its permissions, and for whatever else people keep in it
        old = {str(live): rule_files(live)}
        shutil.copytree(live, staged, symlinks=True, ignore=lambda place, _: old.get(place, ()))
    staged.mkdir(exist_ok=True)
    for name, content in files.items():
        write_durably(staged / name, content)
    sync_directory(staged)
    _exchange(rules)
    sync_directory(live.parent)
    replaced = read_set(staged)
    tidy_up(rules)
    return replaced


def tidy_up(rules: Path) -> None:
    """Clear away what a replacement leaves, whether it finished or was killed."""
    live, staged, parked = _places(rules)
    if parked.exists() and not live.exists():
        parked.rename(live)
    for leftover in (staged, parked):
        if leftover.exists():
            shutil.rmtree(leftover)


def _places(rules: Path) -> tuple[Path, Path, Path]:
    live = (rules / LEARNED).resolve()
    return live, live.with_name(f".{LEARNED}.new"), live.with_name(f".{LEARNED}.old")


def _exchange(rules: Path) -> None:
    live, staged, parked = _places(rules)
    if not live.exists():
        staged.rename(live)
    elif not _exchange_atomically(live, staged):
        # NFS cannot. There the rules are absent for a moment, and `tidy_up` mends a crash in it.
        shutil.move(live, parked)
        staged.rename(live)
        parked.rename(staged)


def _exchange_atomically(one: Path, other: Path) -> bool:
    libc, first, second = ctypes.CDLL(None), os.fsencode(one), os.fsencode(other)
    if sys.platform == "darwin":
        return not libc.renamex_np(first, second, _EXCHANGE)
    if not hasattr(libc, "renameat2"):
        return False
    return not libc.renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE)
