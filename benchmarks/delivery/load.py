"""The load: numbered messages, and clients that each wait for an answer before they go on.

All clients share one thread and do next to nothing, since they share the cores with the server.
"""

import base64
import random
import re
import selectors
import socket
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import count, cycle, islice, repeat
from pathlib import Path

RECIPIENT = "support@example.org"

_NUMBER = re.compile(rb"^X-Benchmark: (\d+)", re.MULTILINE)
_numbers = count()

# Yields what to send, is resumed when the whole answer has come, and notes each message's time.
Dialogue = Generator[bytes, bytes, None]


def real_mail(corpora: Path) -> list[bytes]:
    """raw-mail in a fixed random order, with CRLF and without its mbox separators."""
    paths = sorted(path for path in (corpora / "raw-mail").rglob("*") if path.is_file())
    random.Random(0).shuffle(paths)
    texts = (re.sub(rb"\AFrom .*\n", b"", path.read_bytes()) for path in paths)
    return [re.sub(rb"\r?\n", b"\r\n", text.rstrip() + b"\n") for text in texts]


def with_attachment(raw: bytes, size: int) -> bytes:
    """The message's headers and text, with `size` random bytes attached."""
    head, _, body = raw.partition(b"\r\n\r\n")
    head = re.sub(rb"(?im)^(content-|mime-version).*\n(?:[ \t].*\n)*", b"", head + b"\r\n")
    attachment = base64.encodebytes(random.Random(0).randbytes(size)).replace(b"\n", b"\r\n")
    return (
        b'%sMIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary="=part"\r\n\r\n'
        b"--=part\r\nContent-Type: text/plain\r\n\r\n%s\r\n"
        b'--=part\r\nContent-Type: application/pdf; name="scan.pdf"\r\n'
        b"Content-Transfer-Encoding: base64\r\n\r\n%s--=part--\r\n" % (head, body, attachment)
    )


def numbered(messages: Sequence[bytes], total: int) -> list[bytes]:
    """That many messages, each under a header that no other message of this run has."""
    chosen = islice(cycle(messages), total)
    return [b"X-Benchmark: %d\r\n%s" % (next(_numbers), raw) for raw in chosen]


def take_delivered(maildir: Path, sent: Iterable[bytes], unchanged: bool) -> None:
    """Empty a maildir, and fail unless it held each of the messages exactly once."""
    missing = {_NUMBER.search(raw)[1]: raw for raw in sent}
    (maildir / "checked").mkdir(exist_ok=True)
    for path in [*maildir.glob("new/*"), *maildir.glob("*/new/*")]:
        content = path.read_bytes()
        raw = missing.pop(_NUMBER.search(content)[1], None)
        if raw is None or (unchanged and not content.endswith(raw)):
            raise SystemExit(f"{path} is a second copy, or is not what was sent")
        # Not deleted: on ext4, that slows down whoever creates the next files.
        path.rename(maildir / f"checked/{next(_numbers)}")
    if missing:
        raise SystemExit(f"{len(missing)} messages did not arrive in {maildir}")


def as_data(raw: bytes) -> bytes:
    return raw.replace(b"\r\n.", b"\r\n..") + b".\r\n"


def send_mail(
    port: int, data: Iterable[bytes], clients: int, lmtp: bool, reconnect: bool = False
) -> list[float]:
    """Send `as_data` of each message, without pipelining. Returns the seconds that each took."""
    waiting, seconds = iter(data), []
    shares = zip(waiting) if reconnect else repeat(waiting, clients)
    _converse(port, (_mail_dialogue(share, seconds, lmtp) for share in shares), clients)
    return seconds


def _is_whole(answer: bytes) -> bool:
    return answer.endswith(b"\n") and answer[answer.rfind(b"\n", 0, -1) + 4] != ord("-")


def _mail_dialogue(waiting: Iterable[bytes], seconds: list[float], lmtp: bool) -> Dialogue:
    envelope = b"MAIL FROM:<customer@example.net>\r\n", f"RCPT TO:<{RECIPIENT}>\r\n".encode()
    yield b""
    yield b"LHLO load.example.net\r\n" if lmtp else b"EHLO load.example.net\r\n"
    for data in waiting:
        start = time.perf_counter()
        for step in (*envelope, b"DATA\r\n", data):
            if (answer := (yield step))[0] not in b"23":
                raise SystemExit(f"the server answered {answer.decode().strip()}")
        seconds.append(time.perf_counter() - start)
    yield b"QUIT\r\n"


def _converse(port: int, dialogues: Iterator[Dialogue], clients: int) -> None:
    with selectors.DefaultSelector() as selector:
        connected = selector.get_map()
        while True:
            for dialogue in islice(dialogues, clients - len(connected)):
                client = socket.socket()
                client.connect(("127.0.0.1", port))
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                client.setblocking(False)
                next(dialogue)
                selector.register(client, selectors.EVENT_READ, (dialogue, bytearray(), None))
            if not connected:
                return
            if not (ready := selector.select(120)):
                raise SystemExit("the server has stopped answering")
            for key, _ in ready:
                _step(selector, key)


def _step(selector: selectors.BaseSelector, key: selectors.SelectorKey) -> None:
    client, (dialogue, answer, unsent) = key.fileobj, key.data
    if unsent is None:
        if not (chunk := client.recv(65536)):
            raise SystemExit("the server hung up")
        answer += chunk
        if not _is_whole(answer):
            return
        try:
            unsent = memoryview(dialogue.send(answer))
        except StopIteration:
            selector.unregister(client)
            client.close()
            return
        answer.clear()
    unsent = unsent[client.send(unsent) :] or None
    if unsent or key.events == selectors.EVENT_WRITE:
        wanted = selectors.EVENT_WRITE if unsent else selectors.EVENT_READ
        selector.modify(client, wanted, (dialogue, answer, unsent))
