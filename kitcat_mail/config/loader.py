"""Reads `config.yaml`, and checks what one key demands of another.

A file without `mailboxes:` describes a single mailbox. With it, the mailbox keys at the top are
what each mailbox inherits.
"""

from contextlib import suppress
from os import PathLike
from pathlib import Path

import yaml

from kitcat_mail.config.endpoint import Endpoint
from kitcat_mail.config.reader import Entries, Reader, items, keys_of
from kitcat_mail.config.schema import DEFAULT_MAILBOX, Config, Mailbox
from kitcat_mail.errors import KitcatError

DELIVER_HINT = "add a line such as deliver: maildir:var/Maildir"

_MAILBOX_KEYS = [key for key in keys_of(Mailbox) if key != "name"]
_TOP_KEYS = list(dict.fromkeys(key for key in _MAILBOX_KEYS + keys_of(Config) if key != "path"))


def load(path: str | PathLike[str]) -> Config:
    """The configuration in a file. Raises KitcatError at the first mistake."""
    reader = Reader(Path(path))
    root = reader.document(reader.read())
    top = reader.entries(root, _TOP_KEYS)
    listeners = _listeners(reader, top)
    shared = [endpoint for endpoint in listeners if not endpoint.is_source]
    named = reader.entries(top["mailboxes"][1]) if "mailboxes" in top else {}

    mailboxes: dict[str, Mailbox] = {}
    for name, (_, node) in (named or {DEFAULT_MAILBOX: (root, root)}).items():
        own = reader.entries(node, _MAILBOX_KEYS) if named else {}
        for endpoint, place in listeners.items():
            if endpoint.is_source and len(named) > 1:
                reader.fail(place, "which mailbox sorts this?", "list it under that mailbox")
        sources = [endpoint for endpoint in listeners if endpoint.is_source]
        for endpoint, place in _listeners(reader, own).items():
            if not endpoint.is_source:
                reader.fail(place, "mailboxes share this listener", "list it at the top")
            sources.append(endpoint)
        mailbox = reader.section(Mailbox, node, top | own, name=name, listen=tuple(sources))
        _check_mailbox(reader, mailbox, top | own)
        if mailbox.deliver in shared and not mailbox.deliver_to:
            hint = "name the server or the maildir that keeps the mail"
            reader.fail((top | own)["deliver"][1], "this is the daemon's own listener", hint)
        if shared and mailbox.deliver:
            _check_recipients(reader, node, mailbox, mailboxes)
        elif shared and "accept" in own and not mailbox.listen:
            reader.fail(own["accept"][1], "the mail for these has nowhere to go", DELIVER_HINT)
        mailboxes[name] = mailbox
    if shared and not any(mailbox.deliver for mailbox in mailboxes.values()):
        problem = "the mail that arrives here has nowhere to go"
        reader.fail(listeners[shared[0]], problem, DELIVER_HINT)
    absolute = reader.base / reader.path.name
    return reader.section(
        Config, root, top, path=absolute, mailboxes=mailboxes, listen=tuple(shared)
    )


def salvage(path: Path) -> Config:
    """For a file that does not load: the defaults, with its `state` if that can be made out."""
    reader = Reader(path)
    text = ""
    with suppress(KitcatError):
        text = reader.read()
    # A mistake in the YAML spoils the whole, but a line at the top may be sound by itself.
    for piece in (text, *(line for line in text.splitlines() if line[:1].strip())):
        with suppress(KitcatError, KeyError):
            root = reader.document(piece)
            state = {"state": reader.entries(root, _TOP_KEYS)["state"]}
            return reader.section(Config, root, state, path=path.absolute(), mailboxes={})
    return reader.section(Config, reader.document("{}"), {}, path=path.absolute(), mailboxes={})


def _listeners(reader: Reader, entries: Entries) -> dict[Endpoint, yaml.Node]:
    listeners: dict[Endpoint, yaml.Node] = {}
    for node in items(entries["listen"][1]) if "listen" in entries else ():
        endpoint = reader.value(Endpoint, node)
        if endpoint in listeners:
            reader.fail(node, "this listener is listed twice")
        if endpoint.scheme == "smtps":
            reader.fail(node, "smtps:// is not a listener", "use smtp:// with a 'tls' section")
        listeners[endpoint] = node
    return listeners


def _check_mailbox(reader: Reader, mailbox: Mailbox, entries: Entries) -> None:
    if "accept" in entries and not mailbox.accept:
        hint = "name your addresses, or remove 'accept' to take mail for any"
        reader.fail(entries["accept"][1], "this list is empty", hint)
    if mailbox.deliver and mailbox.deliver.is_imap:
        hint = "list the account under 'listen', and its mail is moved within it"
        reader.fail(entries["deliver"][1], "mail cannot be delivered by IMAP", hint)
    if mailbox.deliver and mailbox.deliver.scheme.startswith("smtp") and not mailbox.accept:
        hint = "list your own addresses under 'accept'"
        reader.fail(entries["deliver"][1], "this would relay mail for anyone", hint)
    for name, route in mailbox.routes.items():
        if (route.forward or route.reply) and not mailbox.relay:
            key, _ = reader.entries(entries["routes"][1])[name]
            hint = "add a line such as relay: smtp://127.0.0.1:25"
            reader.fail(key, "forwards and replies need a relay", hint)


def _check_recipients(
    reader: Reader, node: yaml.Node, mailbox: Mailbox, earlier: dict[str, Mailbox]
) -> None:
    """A recipient belongs to the first mailbox that accepts it, so a later one may get nothing."""
    for other in earlier.values():
        hidden = not other.accept or (mailbox.accept and all(map(other.accepts, mailbox.accept)))
        if other.deliver and hidden and not mailbox.listen:
            hint = "give each mailbox its own 'accept', the narrowest first"
            reader.fail(node, f"'{other.name}' takes all the mail of '{mailbox.name}'", hint)
