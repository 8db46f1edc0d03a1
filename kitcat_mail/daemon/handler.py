"""kitcat-mail as a handler for anyone's aiosmtpd server.

aiosmtpd's own DATA command refuses long lines, gives an LMTP client too few replies, and lets its
idle timer cancel a delivery. So once a connection has a recipient, the handler puts its own DATA
command in that one's place, which needs a few private attributes of the server.
"""

import asyncio
import logging
import os
import time
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import Self

from aiosmtpd import smtp
from aiosmtpd.lmtp import LMTP

from kitcat_mail.config import Config
from kitcat_mail.config.loader import DELIVER_HINT
from kitcat_mail.daemon.data_reader import DataReader
from kitcat_mail.daemon.envelope import (
    NO_SUCH_RECIPIENT,
    NOT_ALLOWED,
    TOO_BIG,
    TOO_MANY_RECIPIENTS,
    TRY_LATER,
    Envelope,
    Reply,
    received_header,
)
from kitcat_mail.daemon.logs import log_to_stderr
from kitcat_mail.daemon.pipeline import Pipeline
from kitcat_mail.daemon.ports import is_allowed
from kitcat_mail.daemon.reception import accepts, receive
from kitcat_mail.daemon.reloading import Reloader, Rules
from kitcat_mail.errors import KitcatError
from kitcat_mail.rules import Classifier

log = logging.getLogger(__name__)


class Handler:
    """Sorts as `serve` does, with live reload. The server owns the ports, so `listen` is unused.

    Raises KitcatError if the configuration or the rules have a mistake.
    """

    def __init__(self, config: str | os.PathLike[str] = "config.yaml") -> None:
        self._reloader = Reloader(Path(config))
        _check_destination(self._reloader.config)
        self._pipeline = Pipeline(self._reloader.config, _classifiers(self._reloader.rules))
        self._reloader.start(self._apply)
        self._process = os.getpid()

    @classmethod
    def from_cli(cls, parser: ArgumentParser, *arguments: str) -> Self:
        """For `python -m aiosmtpd -c kitcat_mail.Handler config.yaml`."""
        if len(arguments) > 1:
            parser.error("kitcat_mail.Handler takes one argument, the configuration file")
        try:
            handler = cls(*arguments)
        except KitcatError as error:
            parser.exit(1, f"error: {error}\n")
        log_to_stderr(handler._pipeline.config.log)
        return handler

    def close(self) -> None:
        """Stop watching the files, and write out the journal."""
        self._reloader.stop()
        self._pipeline.close()

    async def handle_EHLO(  # noqa: N802
        self, server: smtp.SMTP, session: smtp.Session, _: object, name: str, lines: list[str]
    ) -> list[str]:
        session.host_name = name
        if isinstance(server, LMTP):  # RFC 2033 section 5
            lines[1:1] = ["250-PIPELINING", "250-ENHANCEDSTATUSCODES"]
        return lines

    async def handle_RCPT(  # noqa: N802
        self, server: smtp.SMTP, session: smtp.Session, mail: smtp.Envelope, to: str, _: object
    ) -> str:
        config = self._pipeline.config
        if not (session.authenticated or is_allowed(_client(session), config.allow)):
            return str(NOT_ALLOWED)
        if not accepts(self._pipeline, to):
            return str(NO_SUCH_RECIPIENT)
        if len(mail.rcpt_tos) >= config.limits.recipients:
            return str(TOO_MANY_RECIPIENTS)
        mail.rcpt_tos.append(to)
        if type(server).smtp_DATA is smtp.SMTP.smtp_DATA:  # a subclass's own is left alone
            server._smtp_methods["DATA"] = partial(self._data, server)
        return "250 2.1.5 OK"

    async def handle_DATA(  # noqa: N802
        self, server: smtp.SMTP, session: smtp.Session, mail: smtp.Envelope
    ) -> str:
        if self._process != os.getpid():  # our threads stayed behind
            self._process = os.getpid()
            log.error("this Handler was made before a fork, so it cannot reload: make it after")
        raw = mail.content if isinstance(mail.content, bytes) else mail.original_content or b""
        if len(raw) > self._pipeline.config.limits.message_size:  # read by a server's own DATA
            return _to_all(server, TOO_BIG)
        lmtp, now = isinstance(server, LMTP), time.time()
        protocol = "LMTP" if lmtp else "ESMTP" if session.extended_smtp else "SMTP"
        if protocol != "SMTP":  # RFC 3848
            secure = server.transport and server.transport.get_extra_info("ssl_object")
            protocol += "S" * bool(secure) + "A" * bool(session.authenticated)
        host = self._pipeline.config.hostname or server.hostname
        trace = received_header(session.host_name or "", _client(session), host, protocol, now)
        sender = "" if mail.mail_from == "<>" else mail.mail_from or ""
        envelope = Envelope(sender, tuple(mail.rcpt_tos), now, trace)
        replies = await asyncio.to_thread(receive, self._pipeline, envelope, raw, lmtp)
        return "\r\n".join(str(reply).encode("ascii", "replace").decode() for reply in replies)

    async def handle_exception(self, error: Exception) -> str:
        """aiosmtpd's own answer is a 500, which would bounce the message."""
        log.error("deferred a message", exc_info=error)
        return str(TRY_LATER)

    async def _data(self, server: smtp.SMTP, argument: str) -> None:
        session, mail = server.session, server.envelope
        if argument or not (session and mail and mail.rcpt_tos):
            await server.smtp_DATA(argument)  # which says what is wrong
            return
        await server.push("354 End with <CR><LF>.<CR><LF>")
        limit = self._pipeline.config.limits.message_size
        content = await _read_content(server, min(limit, server.data_size_limit or limit))
        if content is None:
            answer = _to_all(server, TOO_BIG)
        else:
            mail.content = mail.original_content = content
            if server._decode_data:  # for a subclass's handle_DATA
                mail.content = content.decode(errors="surrogateescape")
            if server._timeout_handle:
                server._timeout_handle.cancel()
            try:
                answer = await self.handle_DATA(server, session, mail)
            except Exception:
                log.exception("deferred a message")
                answer = _to_all(server, TRY_LATER)
            server._reset_timeout()
        server.envelope = server._create_envelope()
        await server.push(answer)

    def _apply(self, config: Config | None, rules: Rules) -> None:
        if config:
            _check_destination(config)
            self._pipeline.configure(config, _classifiers(rules))
        else:
            self._pipeline.change_rules(_classifiers(rules))


def _check_destination(config: Config) -> None:
    if not config.delivers:
        raise KitcatError(f"{config.path}: the mail has nowhere to go ({DELIVER_HINT})")


async def _read_content(server: smtp.SMTP, limit: int) -> bytes | None:
    """None if there is more than the limit. Never reads past the end, where commands may wait."""
    stream, reader, pieces, size = server._reader, DataReader(), [], 0
    while True:
        try:
            chunk = await stream.readuntil(b".\r\n")
        except asyncio.LimitOverrunError as long_way:
            chunk = await stream.read(long_way.consumed)
        server._reset_timeout()
        content, rest = reader.feed(chunk)
        size += len(content)
        if size <= limit:
            pieces.append(content)
        if rest is not None:
            return b"".join(pieces) if size <= limit else None


def _to_all(server: smtp.SMTP, reply: Reply) -> str:
    assert server.envelope
    count = len(server.envelope.rcpt_tos) if isinstance(server, LMTP) else 1
    return "\r\n".join([str(reply)] * count)


def _client(session: smtp.Session) -> str:
    return str(session.peer[0]) if isinstance(session.peer, tuple) else ""


def _classifiers(rules: Rules) -> dict[Path, Classifier]:
    return {directory: Classifier(files) for directory, files in rules.items()}
