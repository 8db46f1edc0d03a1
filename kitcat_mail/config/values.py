"""The building blocks of the schema.

A `Section` is a YAML mapping with a key for each field. Its `__post_init__` may raise ValueError,
which is reported at the section's line. Any class with a `parse(text, base)` is a YAML scalar.
"""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, ClassVar, Self

import msgspec

Confidence = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Duration = Annotated[float, msgspec.Meta(gt=0, le=10**9)]

# Not the curly quotes or the "mailto:" that come along when an address is pasted.
_ADDRESS = re.compile(r"""[^\s<>@,;:"“”‘’]+@[^\s<>@,;"“”‘’']+""")


class Section(msgspec.Struct, frozen=True):
    SHORT: ClassVar[str | None] = None
    """The field that takes the value when a scalar or a list stands in place of the mapping."""


class Size(int):
    """A number of bytes, written plainly or as in `25 MB`."""

    @classmethod
    def parse(cls, text: str, base: Path) -> Self:
        found = re.fullmatch(r"([1-9][0-9]{0,11}) ?(?:([KMG])I?)?B?", text.upper())
        if not found:
            raise ValueError("write a size as in 50 MB")
        return cls(int(found[1]) << {None: 0, "K": 10, "M": 20, "G": 30}[found[2]])


class Address(str):
    """A bare mail address, which is safe in a header and in an SMTP command."""

    @classmethod
    def parse(cls, text: str, base: Path) -> Self:
        if not is_address(text):
            several = "; where several may stand, list them in [ ]" * (text.count("@") > 1)
            raise ValueError(f"write one address, as in name@example.org{several}")
        return cls(text)


def is_address(text: str) -> bool:
    return bool(_ADDRESS.fullmatch(text)) and text.isprintable()


def with_ascii_domain(address: str) -> str:
    """The address with an international domain in its `xn--` form."""
    if address.isascii() or "@" not in address:
        return address
    local, _, domain = address.rpartition("@")
    return f"{local}@{'.'.join(map(_a_label, domain.split('.')))}"


def _a_label(label: str) -> str:
    """RFC 5891 section 4.4. The "idna" codec follows an older rule, which turns ß into ss."""
    if label.isascii():
        return label
    return "xn--" + unicodedata.normalize("NFC", label.lower()).encode("punycode").decode()


def resolve(text: str, base: Path) -> Path:
    """A path from the file, which is relative to the file's own directory."""
    try:
        return base / Path(text).expanduser()
    except RuntimeError:
        raise ValueError(f"there is no home directory for {Path(text).parts[0]}") from None
