"""From bytes to characters, by the charset that a header names, or else UTF-8. None is guessed."""

import codecs
import re
from binascii import a2b_base64, a2b_qp
from encodings import aliases, normalize_encoding
from functools import lru_cache

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""", re.ASCII)
_MAX_HEADER = 10_000  # `decode_header` is quadratic
_UNENCODED = "raw-unicode-escape"  # how it hands back the text between encoded words
# Mail programs write these labels and mean the larger charset (WHATWG Encoding, section 4.2).
_SUPERSETS = {
    "ascii": "utf-8",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "tis-620": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "big5hkscs",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "iso2022_jp": "iso2022_jp_ext",
}
_LABELS = aliases.aliases | {
    "windows_874": "cp874",
    "windows_31j": "cp932",
    "x_sjis": "cp932",
    "x_gbk": "gbk",
    "iso_8859_8_i": "iso8859_8",
}
_CODECS = {name for name in _LABELS.values() if not name.endswith("_codec")} | {"koi8_u"}
_CODECS -= {"rot_13", "mbcs"}


def decode_text(content: bytes, content_type: str) -> str:
    """Given the whole lower-cased Content-Type."""
    label = _CHARSET.search(content_type)
    return _decode(content, _codec(label[1]) if label else "utf-8")


def decode_transfer(content: bytes | memoryview, encoding: str) -> bytes | memoryview:
    """Given the lower-cased Content-Transfer-Encoding. Raises ValueError on bad base64."""
    if "base64" in encoding:
        return a2b_base64(content)
    return a2b_qp(content) if "printable" in encoding else content


def decode_words(value: str) -> str:
    """Decode a header whose encoded words touch other text or share a character between them."""
    if "=?" not in value:
        return value
    from email.errors import HeaderParseError  # slow to import, and seldom needed
    from email.header import decode_header

    try:
        pieces = decode_header(" ".join(value[:_MAX_HEADER].split()))
    except HeaderParseError:
        return value
    return "".join(
        piece if isinstance(piece, str) else _decode(piece, _codec(label) if label else _UNENCODED)
        for piece, label in pieces
    )


def _decode(content: bytes, codec: str) -> str:
    try:
        text = content.decode(codec, "replace")
    except RuntimeError:  # Python's ISO-2022-JP-2 fails on some escapes, whatever the error handler
        return "\ufffd"
    # These can spell half a surrogate pair, which could then be neither stored nor printed.
    return text.encode(errors="replace").decode() if codec in ("utf-7", _UNENCODED) else text


@lru_cache(maxsize=256)
def _codec(label: str) -> str:
    """The codec for a charset label. Only real charsets are looked up; the rest read as UTF-8."""
    name = normalize_encoding(label.partition("*")[0])  # a language may follow (RFC 2231)
    name = _LABELS.get(name, name)
    codec = codecs.lookup(name).name if name in _CODECS else "utf-8"
    return _SUPERSETS.get(codec, codec)
