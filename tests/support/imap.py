"""For IMAP tests: an account as its owner's mail client sees it, and a tap on the wire."""

import contextlib
import itertools
import re
import select
import socket
import subprocess
import threading
from urllib.parse import quote

from kitcat_mail.message import parse
from support.servers import program, wait_until

_numbers = itertools.count()


class Owner:
    """A new, empty account on a Dovecot. Each action uses a connection of its own."""

    def __init__(self, dovecot):
        self.dovecot, self.user = dovecot, f"owner{next(_numbers)}@example.org"

    def url(self, folder="INBOX", port=None, scheme="imap", host="127.0.0.1"):
        return f"{scheme}://{self.user}@{host}:{port or self.dovecot.imap_port}/{quote(folder)}"

    def client(self):
        return self.dovecot.login(self.user)

    def add(self, folder, *messages, flags=(), date=None):
        with self.client() as client:
            if not client.folder_exists(folder):
                client.create_folder(folder)
            if messages:
                extras = {"flags": flags} | ({"date": date} if date else {})
                client.multiappend(folder, [{"msg": raw} | extras for raw in messages])

    def move(self, subject, origin, target):
        with self.client() as client:
            client.select_folder(origin)
            (uid,) = client.search(["SUBJECT", subject])
            client.move([uid], target)

    def subjects(self):
        """{folder: sorted subjects} for each folder that holds mail."""
        found = self.dovecot.mail(self.user)
        return {name: sorted(parse(raw).subject for raw in found[name]) for name in found}

    def flags(self, folder):
        """{subject: flags}, less \\Recent, which belongs to a session."""
        with self.client() as client:
            client.select_folder(folder, readonly=True)
            found = client.fetch(client.search(), ["FLAGS", "BODY.PEEK[HEADER]"]).values()
        return {parse(m[b"BODY[HEADER]"]).subject: set(m[b"FLAGS"]) - {rb"\Recent"} for m in found}

    def renumber(self, folder="INBOX", validity=7):
        """Give a folder a new UIDVALIDITY."""
        doveadm = [program("doveadm", "dovecot-core"), "-c", self.dovecot.config]
        change = ["mailbox", "update", "-u", self.user, "--uid-validity", str(validity), folder]
        subprocess.run(doveadm + change, check=True)

    def rebuild(self, folder="INBOX", validity=7):
        """As `renumber`, but the messages have new UIDs too."""
        with self.client() as client:
            client.select_folder(folder)
            if uids := client.search():
                client.copy(uids, folder)
                client.delete_messages(uids)
                client.uid_expunge(uids)
        self.renumber(folder, validity)

    def file_of(self, subject):
        """Where the server keeps a message of the inbox."""
        files = self.dovecot.maildir(self.user).glob("[cn][ue][rw]/*")
        return next(file for file in files if parse(file.read_bytes()).subject == subject)

    def wait_for(self, expected):
        """Wait until `subjects` is as expected."""

        def is_as_expected():
            with contextlib.suppress(KeyError, TypeError):  # a message moved while we looked
                return self.subjects() == expected

        with contextlib.suppress(AssertionError):  # the next one shows the difference
            wait_until(is_as_expected, "the mail")
        assert self.subjects() == expected


class Tap:
    """A proxy to a port on loopback, which records commands and can break in between them."""

    def __init__(self, port):
        self._upstream = ("127.0.0.1", port)
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        self.commands, self.downloaded, self.last_response = [], 0, b""
        self.edit_command = self.edit_response = bytes
        self.broke = threading.Event()
        self._plan = self._held = None

    def break_at(self, pattern, *, obeyed, action=lambda: None):
        """At the next command that matches, call `action` and drop the connection.

        If `obeyed`, the server has carried the command out by then, but the client never hears.
        If it is "later", the server's end stays open and gets the command at `release`.
        """
        self.broke.clear()
        self._plan = re.compile(pattern), obeyed, action

    def release(self):
        (line, far), self._held = self._held, None
        with far:
            _have_obeyed(line, far)

    def count(self, pattern):
        return sum(bool(re.search(pattern, command)) for command in self.commands)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._server.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self._upstream) as far:
            for end in client, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            unsent = b""
            while True:
                ready = select.select([client, far], [], [])[0][0]
                if not (data := ready.recv(1 << 20)):
                    return
                if ready is far:
                    self.downloaded += len(data)
                    client.sendall(self.edit_response(data))
                    self.last_response = data
                    continue
                *lines, unsent = (unsent + data).split(b"\r\n")
                if not all(self._pass_on(line, far) for line in lines):
                    return

    def _pass_on(self, line, far):
        tag, _, command = line.decode().partition(" ")
        self.commands.append(command or tag)
        if not (self._plan and self._plan[0].match(command)):
            far.sendall(self.edit_command(line) + b"\r\n")
            return True
        (_, obeyed, action), self._plan = self._plan, None
        if obeyed == "later":
            self._held = line, far.dup()
        elif obeyed:
            _have_obeyed(line, far)
        action()
        self.broke.set()
        return False


def _have_obeyed(line, far):
    far.sendall(line + b"\r\n")
    with far.makefile("rb") as answers:
        next(answer for answer in answers if answer.startswith(line.split()[0]))
