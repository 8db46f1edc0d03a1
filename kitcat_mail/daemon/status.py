"""What a running daemon tells `kitcat-mail status`, through two files in the state directory.

The daemon holds a lock on one for as long as it lives, and replaces the other when it has news.
They are named after the configuration file, so several daemons can share a journal. A link on the
way to that file may be swapped later, so the status also says by which path the daemon reads it.
"""

import fcntl
import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from kitcat_mail.config import Config
from kitcat_mail.errors import KitcatError

_LOCK_WAIT_SECONDS = 2  # a daemon that was just killed takes a moment to let go


class MailboxStatus(msgspec.Struct):
    rules_directory: str
    fingerprint: str
    rules: int
    categories: int
    shadow: bool
    messages: dict[str, int]
    """Since the start, by result: delivered, passed on, deferred or refused."""


class Status(msgspec.Struct):
    pid: int
    started: float
    loaded: float
    """When the rules or the configuration last changed."""
    workers: int
    listen: list[str]
    mailboxes: dict[str, MailboxStatus]
    errors: list[str]
    config: str = ""  # a daemon of an earlier version does not say


class StatusFile:
    """Raises KitcatError if a daemon already runs with this configuration."""

    def __init__(self, config: Config) -> None:
        self._path = _path(config)
        self._written: Status | None = None
        config.state.mkdir(0o700, parents=True, exist_ok=True)
        self._lock = self._path.with_suffix(".lock").open("a")
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while read_status(config) or not _try_lock(self._lock.fileno(), fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                self._lock.close()
                raise KitcatError(f"a daemon is already running with {config.path}")
            time.sleep(0.05)
        self._path.unlink(missing_ok=True)

    def write(self, status: Status) -> None:
        if status != self._written:
            with suppress(OSError):  # on a full disk, the log and the metrics still tell
                draft = self._path.with_suffix(".new")
                draft.write_bytes(msgspec.json.encode(status))
                os.replace(draft, self._path)
                self._written = status

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        self._lock.close()


def read_status(config: Config) -> Status | None:
    """None unless a daemon is running with this configuration."""
    own = _path(config)
    for path in set(config.state.glob("daemon-*.json")) - {own}:
        with suppress(OSError):  # it may be another user's
            if (status := _read(path)) and _place(Path(status.config)) == _place(config.path):
                return status
    return _read(own)


def _read(path: Path) -> Status | None:
    with suppress(FileNotFoundError), path.with_suffix(".lock").open() as lock:
        if not _try_lock(lock.fileno(), fcntl.LOCK_SH):
            return msgspec.json.decode(path.read_bytes(), type=Status)
    return None


def _path(config: Config) -> Path:
    name = os.fsencode(_place(config.path))
    return config.state / f"daemon-{hashlib.sha256(name).hexdigest()[:8]}.json"


def _place(path: Path) -> Path:
    # The file itself may be a symlink that is swapped, as in Kubernetes.
    return path.parent.resolve() / path.name


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
