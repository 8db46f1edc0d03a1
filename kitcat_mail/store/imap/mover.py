"""Move mail between the folders of an account, so that no crash loses or doubles a message.

A move is a copy and then a removal. MOVE does both in one command, but a server that dies can
still stop between them. So each move is noted on disk first, and a note that is still there later
is settled by looking: an original is removed only if its copy is seen in the target folder.
A copy that the server makes only after that look is a double which we never learn of.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import msgspec

from kitcat_mail.store.imap import notes
from kitcat_mail.store.imap.login import RefusedError
from kitcat_mail.store.imap.names import Named
from kitcat_mail.store.imap.parts import fetch_whole
from kitcat_mail.store.imap.session import Items, batches
from kitcat_mail.store.imap.source import Account, ImapFolder, current
from kitcat_mail.store.source import Entry

_MARK = "RFC822.SIZE BODY.PEEK[HEADER]"


class Place(msgspec.Struct, frozen=True):
    name: str
    path: bytes
    validity: int


class Move(msgspec.Struct, frozen=True):
    """Enough to carry out a move, to find out later how far it got, and to undo it."""

    origin: Place
    target: Place
    first_copy: int
    """No copy has a lower UID in the target."""
    marks: dict[int, str]
    """By UID in the origin, what tells the message and its copy from other mail."""

    def __len__(self) -> int:
        return len(self.marks)


class Mover:
    """`note` is a file for this mover alone, which exists only during a move."""

    def __init__(self, account: Account, note: Path) -> None:
        self.account, self._session, self._note = account, account.session, note
        self._known: dict[str, Named] = {}

    def folder(self, name: str) -> Named:
        """The folder of this name, which is made if need be."""
        if name not in self._known:
            names = self.account.names()
            self._known |= {folder.name: folder for folder in reversed(names.folders)}
            self._known[name] = names.find(name) or self._create(name)
        return self._known[name]

    def plan(self, origin: ImapFolder, entries: Sequence[Entry], target: str) -> Move | None:
        """Prepare a move, and make its folder if need be. None means that nothing is to move."""
        self.recover()
        folder, status = self._target(target, origin.path)
        if folder.path == origin.path:
            return None
        validity = self._session.open(origin.path, origin.name)
        uids = list(current(entries, validity))
        if entries and not uids:
            raise _renumbered(origin.name)
        marks = _marks(self._session.fetch(uids, _MARK))
        return _move(Place(origin.name, origin.path, validity), marks, folder, status)

    def carry_out(self, move: Move) -> None:
        self.recover()
        if not self._open(move.origin):
            raise _renumbered(move.origin.name)
        notes.write(self._note, move)
        for batch in batches(list(move.marks)):
            self._session.move(batch, move.target.path, move.target.name)
        self._note.unlink()

    def undo(self, move: Move) -> int:
        """Move back the messages that are still where the move put them, and count them."""
        self.recover()
        target, copies = self._copies(move)
        marks = {copy: move.marks[original] for original, copy in copies.items()}
        back = _move(target, marks, *self._target(move.origin.name, target.path))
        if back:
            self.carry_out(back)
        return len(marks)

    def recover(self) -> None:
        """Finish any move that was cut short. What was not copied stays where it is."""
        move = notes.read(self._note, Move)
        if move is None:
            return
        for batch in batches(self._left_behind(move)):
            self._session.delete(batch)
        self._note.unlink()

    def _left_behind(self, move: Move) -> list[int]:
        """The UIDs of the originals that have a copy. If there are any, the origin is selected."""
        target, copies = self._copies(move)
        if not (copies and self._exists(move.origin)):
            return []
        if target == move.target and self._open(move.origin):
            return list(copies)

        # A folder was renumbered, and other mail may have the same marks, so compare every byte.
        self._session.select(target.path, target.name)
        spare = Counter(digest for _, digest in self._digests(list(copies.values())))
        origin = self._session.select(move.origin.path, move.origin.name, writable=True)
        if origin.is_empty or origin.validity == target.validity:
            return []  # if the two are one folder under two names, the "copy" is the original
        if origin.validity == move.origin.validity:
            suspects = list(copies)
        else:
            suspects = self._with_marks({move.marks[uid] for uid in copies})
        originals = []
        for uid, digest in self._digests(suspects):
            if spare[digest]:
                spare[digest] -= 1
                originals.append(uid)
        return originals

    def _with_marks(self, marks: set[str]) -> list[int]:
        """UIDs in the selected folder. Of twins, one that we have marked as deleted comes first."""
        found = self._session.fetch_from(1, f"FLAGS {_MARK}")
        uids = [uid for uid, mark in _marks(found).items() if mark in marks]
        return sorted(uids, key=lambda uid: not _is_deleted(found[uid]))

    def _digests(self, uids: list[int]) -> Iterator[tuple[int, bytes]]:
        """Of whole messages in the selected folder, in the order given."""
        found = self._session.fetch(uids, "RFC822.SIZE")
        sizes = {uid: items.get(b"RFC822.SIZE") or 0 for uid, items in found.items()}
        return ((uid, blake2b(raw).digest()) for uid, raw in fetch_whole(self._session, sizes))

    def _copies(self, move: Move) -> tuple[Place, dict[int, int]]:
        """The target as it is now, and the UID there of each original that has a copy."""
        target = move.target
        if not self._exists(target):
            return target, {}
        selected = self._session.select(target.path, target.name)
        first = move.first_copy if selected.validity == target.validity else 1
        found = {} if selected.is_empty else self._session.fetch_from(first, f"FLAGS {_MARK}")
        # A message may be there twice, and each copy answers for one original.
        copies = defaultdict(list)
        for uid, mark in _marks(found).items():
            if not _is_deleted(found[uid]):
                copies[mark].append(uid)
        pairs = {uid: copies[mark].pop(0) for uid, mark in move.marks.items() if copies[mark]}
        return Place(target.name, target.path, selected.validity), pairs

    def _exists(self, place: Place) -> bool:
        return any(folder.path == place.path for folder in self.account.names().folders)

    def _open(self, place: Place) -> bool:
        """Select a folder, and return whether its UIDs still mean what they meant."""
        return self._session.open(place.path, place.name) == place.validity

    def _target(self, name: str, origin: bytes) -> tuple[Named, dict[bytes, int]]:
        folder = self.folder(name)
        try:
            return folder, self._status(folder, origin)
        except RefusedError:  # somebody may have deleted or renamed it
            del self._known[name]
        folder = self.folder(name)
        return folder, self._status(folder, origin)

    def _status(self, folder: Named, origin: bytes) -> dict[bytes, int]:
        if folder.path == origin:  # STATUS is not for the selected folder (RFC 3501 section 6.3.10)
            return {}
        return self._session.status(folder.path, folder.name, "UIDVALIDITY UIDNEXT")

    def _create(self, name: str) -> Named:
        refusals = []
        for path in self.account.names().paths_for(name):
            try:
                with self._session.to(f"create the folder '{name}'") as client:
                    client.create_folder(path)
            except RefusedError as refusal:
                refusals.append(refusal)
                continue
            with suppress(RefusedError), self._session.to(f"subscribe to '{name}'") as client:
                client.subscribe_folder(path)  # or some mail clients would not show it
            return Named(name, None, path)
        raise refusals[0]


def _renumbered(name: str) -> RefusedError:
    return RefusedError(f"the server has renumbered '{name}', so its mail was not moved")


def _move(
    origin: Place, marks: dict[int, str], target: Named, status: dict[bytes, int]
) -> Move | None:
    place = Place(target.name, target.path, status.get(b"UIDVALIDITY", 0))
    return Move(origin, place, status.get(b"UIDNEXT", 1), marks) if marks else None


def _is_deleted(items: Items) -> bool:
    return rb"\Deleted" in items.get(b"FLAGS", ())


def _marks(fetched: dict[int, Items]) -> dict[int, str]:
    return {
        uid: f"{items[b'RFC822.SIZE']} {blake2b(header, digest_size=12).hexdigest()}"
        for uid, items in fetched.items()
        if isinstance(header := items.get(b"BODY[HEADER]"), bytes) and b"RFC822.SIZE" in items
    }
