"""Connect to an account: TLS with a verified certificate, then a password or a token.

Plain text goes only to loopback. The secret is read anew for each login, and is in no error.
"""

import imaplib
import socket
import ssl
from base64 import b64encode
from contextlib import suppress

from imapclient import IMAPClient, SocketTimeout
from imapclient.imapclient import _quote

from kitcat_mail.config import Endpoint
from kitcat_mail.config.imap import Imap
from kitcat_mail.errors import KitcatError
from kitcat_mail.message import printable

TIMEOUT = SocketTimeout(connect=15, read=120)
_LONGEST_QUOTE = 200

# The structure of a message with thousands of parts is one line, and imaplib gives up at 1 MB.
imaplib._MAXLINE = 64 << 20  # type: ignore[attr-defined]


class RefusedError(KitcatError):
    """The server refused, or cannot be trusted. Trying again soon will not help."""


class DisconnectedError(KitcatError):
    """The server cannot be reached, or the connection broke."""


def log_in(endpoint: Endpoint, settings: Imap) -> IMAPClient:
    secret = (settings.token or settings.password).read()
    client = None
    try:
        client = _connect(endpoint, settings)
        if endpoint.scheme == "imap":
            _start_tls(client, endpoint, settings)
        _authenticate(client, endpoint, secret, is_token=settings.token is not None)
    except (KitcatError, OSError, IMAPClient.Error, UnicodeError) as error:
        if client:
            hang_up(client)
        raise _explained(error, endpoint) from None
    return client


def hang_up(client: IMAPClient) -> None:
    with suppress(OSError):
        client.shutdown()


def cause_of(error: Exception | str) -> str:
    """An error of the socket or the words of the server, fit for one line."""
    text = getattr(error, "strerror", None) or str(error)
    return printable(text.rpartition(" => ")[2].removeprefix("socket error: ")[:_LONGEST_QUOTE])


def _connect(endpoint: Endpoint, settings: Imap) -> IMAPClient:
    context = _tls_context(settings) if endpoint.scheme == "imaps" else None
    client = IMAPClient(
        endpoint.host, endpoint.port, ssl=bool(context), ssl_context=context, timeout=TIMEOUT
    )
    # IMAPClient has imaplib format every response for the debug log, mail and all.
    client._imap.debug = 0
    # Folders go by the very bytes that the server listed, which IMAPClient takes to be ASCII.
    client.folder_encode, client._normalise_folder = False, _quote
    # imaplib sends some commands in two writes, and the second would wait for an acknowledgement.
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


def _tls_context(settings: Imap) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise RefusedError(
            f"cannot use the ca_file {settings.ca_file}: {cause_of(error)}"
        ) from None


def _start_tls(client: IMAPClient, endpoint: Endpoint, settings: Imap) -> None:
    # A server on this machine often has a made-up certificate, and needs none.
    if endpoint.is_loopback and not settings.ca_file and not client.has_capability("LOGINDISABLED"):
        return
    if not client.has_capability("STARTTLS"):
        raise RefusedError(
            f"{endpoint.host} offers no STARTTLS, so the password was not sent (use imaps://)"
        )
    client.starttls(_tls_context(settings))  # RFC 3501 section 6.2.1


def _authenticate(client: IMAPClient, endpoint: Endpoint, secret: str, is_token: bool) -> None:
    user = endpoint.user
    credentials = f"user={user}\1auth=Bearer {secret}\1\1" if is_token else f"\0{user}\0{secret}"
    encoded = credentials.encode(errors="surrogateescape")
    # A server that refuses a token explains in a second challenge, which takes an empty answer.
    answers = iter([encoded])
    try:
        if is_token or client.has_capability("AUTH=PLAIN"):  # RFC 4616, which allows UTF-8
            client.sasl_login("XOAUTH2" if is_token else "PLAIN", lambda _: next(answers, b""))
            return
        if not credentials.isascii():
            raise RefusedError(f"{endpoint.host} takes only ASCII in a user name or password")
        client.login(_quote(user), secret)  # imaplib quotes only the password
    except IMAPClient.Error as error:
        said = str(error)
        if said.startswith(("b'", 'b"')):  # imaplib leaves the refusal of LOGIN as bytes
            said = said[2:-1]
        # A server may repeat a command that it dislikes.
        quoted = _quote(secret)[1:-1]
        for form in (b64encode(encoded).decode(), repr(quoted)[1:-1], quoted, secret):
            said = said.replace(form, "***")
        said = cause_of(said)
        is_broken = isinstance(error.__context__, IMAPClient.AbortError)
        if is_broken or "[UNAVAILABLE]" in said:  # RFC 5530 section 3
            raise DisconnectedError(f"cannot log in to {endpoint.host} just now: {said}") from None
        kind = "token" if is_token else "password"
        raise RefusedError(f"{endpoint.host} refused the {kind} of {user}: {said}") from None


def _explained(error: Exception, endpoint: Endpoint) -> KitcatError:
    server = f"{endpoint.host} port {endpoint.port}"
    if isinstance(error, KitcatError):
        return error
    if isinstance(error, ssl.SSLCertVerificationError):
        return RefusedError(
            f"the certificate of {server} is not trusted: {error.verify_message.rstrip('.')} "
            "(check the host name, or name a private authority in imap.ca_file or --ca-file)"
        )
    if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
        return RefusedError(
            f"{server} does not speak TLS (imaps:// is for port 993, imap:// for 143)"
        )
    # A TLS port says nothing until the client begins the handshake.
    is_silent = endpoint.scheme == "imap" and isinstance(error, TimeoutError)
    hint = " (a TLS port, such as 993, needs imaps://)" * is_silent
    return DisconnectedError(f"cannot connect to {server}: {cause_of(error)}{hint}")
