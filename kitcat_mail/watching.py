"""Hints that a directory has changed.

Events can be lost, and some file systems send none, so every user of this also looks for itself.
"""

import logging
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

log = logging.getLogger(__name__)

Events = list[type[events.FileSystemEvent]]

ARRIVALS: Events = [events.FileCreatedEvent, events.FileMovedEvent]
_NAMES: Events = [
    *ARRIVALS,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]
CHANGES: Events = [*_NAMES, events.FileModifiedEvent]
"""Not opening or reading, or we would wake ourselves."""
SAVES: Events = [*_NAMES, events.FileClosedEvent] if sys.platform == "linux" else CHANGES
"""Not each write, as to a log nearby: an event costs a tenth as much as a delivery."""


class Watch(events.FileSystemEventHandler):
    """Calls `on_change`, on another thread, with each path that changes in the directories."""

    def __init__(
        self,
        directories: Iterable[Path],
        on_change: Callable[[str], None],
        wanted: Events,
        *,
        recursive: bool = False,
    ) -> None:
        self._on_change = on_change
        self._observer = Observer()
        self._observer.start()
        for directory in filter(os.path.isdir, directories):
            try:
                self._observer.schedule(
                    self, str(directory), recursive=recursive, event_filter=wanted
                )
            except OSError as error:
                log.warning("cannot watch %s, so it is polled: %s", directory, error)

    def dispatch(self, event: events.FileSystemEvent) -> None:
        self._on_change(os.fsdecode(event.dest_path or event.src_path))

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()
