"""The building blocks of the schema.

A `Section` is a YAML mapping with a key for each field. Its `__post_init__` may raise ValueError,
which is reported at the section's line. Any class with a `parse(text, base)` is a YAML scalar.
"""

import re
from pathlib import Path
from typing import Annotated, ClassVar, Self

import msgspec

Confidence = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Duration = Annotated[float, msgspec.Meta(gt=0, le=10**9)]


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
        if not re.fullmatch(r'[^\s<>@,;"]+@[^\s<>@,;"]+', text) or not text.isprintable():
            several = "; where several may stand, list them in [ ]" * (text.count("@") > 1)
            raise ValueError(f"write one address, as in name@example.org{several}")
        return cls(text)


def resolve(text: str, base: Path) -> Path:
    """A path from the file, which is relative to the file's own directory."""
    try:
        return base / Path(text).expanduser()
    except RuntimeError:
        raise ValueError(f"there is no home directory for {Path(text).parts[0]}") from None
