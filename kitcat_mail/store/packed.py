"""Message files that Dovecot has compressed (zlib, mail_compress) or encrypted (mail_crypt).

Their names do not show it, and one folder may mix them with plain files, so we go by the first
bytes, as Dovecot does. Read as text, they would teach rubbish.
"""

import io
from importlib import import_module
from pathlib import Path

from kitcat_mail.errors import KitcatError

MAX_UNPACKED = 256 << 20

_MODULES = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ\0": "lzma",
    **{b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)},
}
_UNREADABLE = {
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"Dovecot-LZ4\r\x2a\x9b\xc5": "compressed with lz4",
    b"CRYPTED\x03\x07": "encrypted by Dovecot",
}
_SIGNATURES = (*_MODULES, *_UNREADABLE)


def unpack(data: bytes, path: Path | str) -> bytes:
    """The whole message that a file's bytes hold. Raises KitcatError if we cannot get at it."""
    if not data.startswith(_SIGNATURES):
        return data
    signature = next(filter(data.startswith, _SIGNATURES))
    if cause := _UNREADABLE.get(signature):
        raise KitcatError(
            f"{path} is {cause}, which kitcat-mail cannot read "
            "(read the account by IMAP instead, as imaps://USER@HOST)"
        )
    try:
        with import_module(_MODULES[signature]).open(io.BytesIO(data)) as file:
            message: bytes = file.read(MAX_UNPACKED + 1)
    except Exception as error:  # each module has errors of its own, and Python may lack one
        raise KitcatError(f"{path} is compressed, and cannot be unpacked: {error}") from None
    if len(message) > MAX_UNPACKED:
        raise KitcatError(f"{path} unpacks to over {MAX_UNPACKED >> 20} MB, too much for a message")
    return message
