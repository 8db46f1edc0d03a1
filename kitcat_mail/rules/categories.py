"""Category names, and the rule file that each is kept in.

A category is named as its folder is, with `/` for nesting. File names escape whatever a file
system could misread, so no name reaches outside the rules folder.
"""

import hashlib
import re
from urllib.parse import unquote

from kitcat_mail.names import shown_name

SUFFIX = ".rules"
MAX_NAME = 200
_MAX_FILE_STEM = 200  # bytes; file systems allow 255

_UNSAFE_IN_FILE_NAME = re.compile(r'[%/\\:*?"<>|]|^[.#~]')
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def check_category(name: str, noun: str = "category") -> str:
    """The name in its normal form. Raises ValueError, saying why, if it cannot be a category."""
    name = shown_name(name)
    if not 0 < len(name) <= MAX_NAME:
        raise ValueError(f"a {noun}'s name has 1 to {MAX_NAME} characters")
    if _CONTROL.search(name):
        raise ValueError(f"a {noun}'s name cannot hold control characters")
    if not all(part.strip(". ") for part in name.split("/")):
        raise ValueError(f"each part of a {noun}'s name needs more than dots and spaces")
    return name


def file_name(category: str) -> str:
    """The name of the category's rule file, such as `Finance%2FBilling.rules`."""
    stem = _UNSAFE_IN_FILE_NAME.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", category)
    if len(stem.encode()) > _MAX_FILE_STEM:
        stem = f"{stem[:40]}~{hashlib.sha256(category.encode()).hexdigest()[:12]}"
    return stem + SUFFIX


def category_of_file(name: str) -> str:
    """The category that a rule file is named after."""
    return shown_name(unquote(name[: -len(SUFFIX)]))
