"""The log on stderr, as text or as JSON: one line an event, whatever a message holds."""

import logging
import os
import re
import sys
import time
from functools import lru_cache

import msgspec

from kitcat_mail.message import printable

_BARE = re.compile(r'[^\s"=\\]+')
_encode = msgspec.json.Encoder().encode
_root = logging.getLogger("kitcat_mail")


class Event(msgspec.Struct):
    """A log message with fields. Any formatter shows it as `name key=value ...`."""

    name: str
    fields: dict[str, object]

    def __str__(self) -> str:
        words = [self.name]
        for key, value in self.fields.items():
            if value is None:
                value = "none"
            elif isinstance(value, str) and not (_BARE.fullmatch(value) and value.isprintable()):
                value = _encode(printable(value)).decode()
            words.append(f"{key}={value}")
        return " ".join(words)


def log_to_stderr(style: str) -> None:
    _root.handlers, _root.propagate = [_Stderr(style == "json")], False
    _root.setLevel(logging.INFO)


def log_event(logger: logging.Logger, level: int, event: Event) -> None:
    """For every message's line: a LogRecord would cost more than writing it."""
    if _root.handlers and isinstance(handler := _root.handlers[0], _Stderr):
        handler.write(level, event)
    else:
        logger.log(level, "%s", event)


class _Stderr(logging.Handler):
    """One write a line, so that the lines of several processes do not mix."""

    def __init__(self, json: bool) -> None:
        super().__init__()
        self._line = _json_line if json else _text_line

    def emit(self, record: logging.LogRecord) -> None:
        failure = record.exc_info and logging.Formatter().formatException(record.exc_info) + "\n"
        self.write(record.levelno, Event(printable(record.getMessage()), {}), failure or "")

    def write(self, level: int, event: Event, traceback: str = "") -> None:
        line = self._line(_time(int(time.time())), level, event, traceback)
        try:
            os.write(sys.stderr.fileno(), line)
        except OSError:  # a full disk or a closed pipe, which must not stop the mail
            return


def _text_line(now: str, level: int, event: Event, traceback: str) -> bytes:
    label = "" if level <= logging.INFO else f"{logging.getLevelName(level).lower()}: "
    return f"{now} {label}{event}\n{traceback}".encode()


def _json_line(now: str, level: int, event: Event, traceback: str) -> bytes:
    fields = {"time": now, "level": logging.getLevelName(level).lower(), "message": event.name}
    rest = {**event.fields, "traceback": traceback} if traceback else event.fields
    safe = {k: printable(str(v)) if isinstance(v, str) else v for k, v in rest.items()}
    return _encode(fields | safe) + b"\n"


@lru_cache(maxsize=1)
def _time(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))
