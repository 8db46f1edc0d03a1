"""From bytes to characters, where the parser leaves that to us or gives up.

A charset is always one that the message declares, or else UTF-8. None is guessed.
"""

import codecs
import re
from binascii import a2b_base64, a2b_qp
from encodings import aliases, normalize_encoding
from functools import lru_cache

from kitcat_mail.message.headers import ENCODED_WORD

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""", re.ASCII)
_META_CHARSET = re.compile(rf"<meta\s[^<>]*?{_CHARSET.pattern}", re.ASCII)
_META_WITHIN = 4096
_BYTE_ORDER_MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_BASE64_LINE = re.compile(rb"^[A-Za-z0-9+/=]++(?=[ \t\r]*+$)", re.MULTILINE)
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
    """A byte order mark outranks the lower-cased Content-Type, which outranks a meta tag."""
    if content.startswith(_BYTE_ORDER_MARKS):
        codec = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-16"
    elif label := _CHARSET.search(content_type):
        codec = _codec(label[1])
    elif "html" in content_type:
        label = _META_CHARSET.search(content[:_META_WITHIN].lower().decode("latin-1"))
        # A page whose tag could be read this way is not in UTF-16, whatever the tag says.
        codec = _codec(label[1]) if label and "utf" not in _codec(label[1]) else "utf-8"
    else:
        codec = "utf-8"
    return _decode(content, codec)


def decode_transfer(content: bytes, encoding: str) -> bytes:
    """Undo a transfer encoding that the parser passed over, as it knows only the exact names."""
    if "base64" in encoding:
        return _from_base64(content)
    return a2b_qp(content) if "printable" in encoding else content


def decode_words(value: str) -> str:
    """Decode a header whose encoded words touch other text or share a character between them."""
    text: list[str] = []
    pending, codec, end = bytearray(), "utf-8", 0
    for word in ENCODED_WORD.finditer(value):
        between, end = value[end : word.start()], word.end()
        if between.strip() or _codec(word[1]) != codec:
            text += _decode(pending, codec), between if between.strip() else ""
            pending, codec = bytearray(), _codec(word[1])
        if word[2] in "Bb":
            pending += _from_base64(b"".join(word[3].encode().split()))  # it may be folded
        else:
            pending += a2b_qp(word[3].encode(), header=True)
    return "".join([*text, _decode(pending, codec), value[end:]])


def _decode(content: bytes | bytearray, codec: str) -> str:
    try:
        text = content.decode(codec, "replace")
    except RuntimeError:  # Python's ISO-2022-JP-2 fails on some escapes, whatever the error handler
        return "\ufffd"
    # UTF-7 can spell half a surrogate pair, which could then be neither stored nor printed.
    return text.encode(errors="replace").decode() if codec == "utf-7" else text


def _from_base64(content: bytes) -> bytes:
    """Decode the lines that are base64, however they are padded. A footer's lines are not."""
    runs = b"".join(_BASE64_LINE.findall(content)).split(b"=")
    whole = (run[:-1] if len(run) % 4 == 1 else run for run in runs if run)
    return b"".join([a2b_base64(run + b"==") for run in whole])


@lru_cache(maxsize=256)
def _codec(label: str) -> str:
    """The codec for a charset label. Only real charsets are looked up; the rest read as UTF-8."""
    name = normalize_encoding(label.lower())
    name = _LABELS.get(name, name)
    codec = codecs.lookup(name).name if name in _CODECS else "utf-8"
    return _SUPERSETS.get(codec, codec)
