"""Standard streams that are closed, full or no longer read."""

import io
import os
import sys
from contextlib import suppress
from typing import TextIO


def prepare() -> None:
    """Fill the place of a closed stream, or the next file that we open would get its output."""
    # Opened the wrong way round, stdin and stdout still fail when they are used.
    for name, mode, flags in (
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, flags)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="replace", closefd=False))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # mail has letters that a locale may lack


def remark(line: str) -> None:
    """Print on stderr. That nobody can read it must change neither the work nor the exit status."""
    with suppress(OSError):
        print(line, file=sys.stderr)


def finish(stream: TextIO) -> OSError | None:
    """Flush. What cannot be written is dropped, or Python would try again and exit with 120."""
    try:
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return error
    return None
