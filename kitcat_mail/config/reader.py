"""Turns YAML into the schema's types, and names the file, line and column of any mistake.

A scalar stays text until its field says what it is, so `no` can name a folder, `010` is ten and
nothing is taken for a date. Unknown and repeated keys are mistakes.
"""

import re
from pathlib import Path
from types import UnionType
from typing import Any, Literal, NoReturn, TypeVar, Union, get_args, get_origin

import msgspec
import yaml

from kitcat_mail.config.values import Section, resolve
from kitcat_mail.errors import FileError, KitcatError, suggest
from kitcat_mail.textfile import read_text

S = TypeVar("S", bound=Section)
Entries = dict[str, tuple[yaml.Node, yaml.Node]]
"""The nodes of each key and its value, by the key's text."""

MAX_FILE_SIZE = 1024 * 1024

_TRUTHS = dict.fromkeys(["true", "yes", "on"], True) | dict.fromkeys(["false", "no", "off"], False)


class Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.base = path.absolute().parent

    def read(self) -> str:
        try:
            return read_text(self.path, MAX_FILE_SIZE)
        except OSError as error:
            hint = " (`kitcat-mail init` writes one)" * isinstance(error, FileNotFoundError)
            raise KitcatError(f"cannot read {self.path}: {error.strerror}{hint}") from None

    def document(self, text: str) -> yaml.Node:
        try:
            root: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            assert mark
            hint = _syntax_hint(text, mark.index, error)
            problem = f"this is not valid YAML: {error.problem}"
            raise FileError(self.path, mark.line + 1, mark.column + 1, problem, hint) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise FileError(self.path, line, 1, "this line holds a control character") from None
        except (ValueError, OverflowError):  # from PyYAML's `chr`, which names no place
            line = text.count("\n", 0, max(text.find("\\U"), 0)) + 1
            raise FileError(self.path, line, 1, "a \\U escape names no character") from None
        except RecursionError:
            raise FileError(self.path, 1, 1, "this file is nested too deeply") from None
        if root is None or _is_null(root):
            raise FileError(self.path, 1, 1, "this file is empty", "`kitcat-mail init` writes one")
        return root

    def fail(self, node: yaml.Node, problem: str, hint: str = "") -> NoReturn:
        mark = node.start_mark
        raise FileError(self.path, mark.line + 1, mark.column + 1, problem, hint)

    def entries(self, node: yaml.Node, known: list[str] | None = None) -> Entries:
        """A mapping's entries. Given the `known` keys, it admits only those, in any letter case."""
        if _is_null(node):
            return {}
        if not isinstance(node, yaml.MappingNode):
            keys = f"; it takes {', '.join(known)}" if known else ""
            self.fail(node, "expected 'key: value' here", f"a space follows the colon{keys}")
        entries: Entries = {}
        lines: dict[str, int] = {}
        for key, value in node.value:
            name = self._text(key)
            if known is not None:
                name = name.lower().replace("-", "_")
                if name not in known:
                    self.fail(key, f"unknown key '{key.value}'", suggest(name, known))
            if first := lines.get(name.casefold()):
                self.fail(key, f"duplicate key '{name}'", f"it is also on line {first}")
            entries[name], lines[name.casefold()] = (key, value), key.start_mark.line + 1
        return entries

    def section(self, kind: type[S], node: yaml.Node, entries: Entries, /, **given: Any) -> S:
        """Build a section from the `given` fields, and from its entries for the others."""
        for field in msgspec.structs.fields(kind):
            if field.name in given:
                continue
            _, value = entries.get(field.encode_name, (None, None))
            if value is not None and not _is_null(value):
                given[field.name] = self.value(field.type, value)
            elif isinstance(field.default, Path):
                given[field.name] = self.base / field.default
            if field.required and not given.get(field.name):
                self.fail(node, f"'{field.encode_name}' is missing here")
        try:
            return kind(**given)
        except ValueError as error:
            self.fail(node, str(error))

    def value(self, kind: Any, node: yaml.Node) -> Any:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType):  # always `X | None`
            return self.value(arguments[0], node)
        if origin is tuple:
            return tuple(self.value(arguments[0], item) for item in items(node))
        if origin is dict:
            pairs = self.entries(node).items()
            return {name: self.value(arguments[1], value) for name, (_, value) in pairs}
        if isinstance(kind, type) and issubclass(kind, Section):
            if kind.SHORT and not isinstance(node, yaml.MappingNode):
                return self.section(kind, node, {kind.SHORT: (node, node)})
            return self.section(kind, node, self.entries(node, keys_of(kind)))
        try:
            return self._scalar(kind, self._text(node))
        except ValueError as error:
            self.fail(node, str(error))

    def _scalar(self, kind: Any, text: str) -> Any:
        if hasattr(kind, "parse"):
            return kind.parse(text, self.base)
        if kind is Path:
            return resolve(text, self.base)
        if kind is bool or get_origin(kind) is Literal:
            choices = _TRUTHS if kind is bool else {choice: choice for choice in get_args(kind)}
            if text.lower() not in choices:
                raise ValueError(f"'{text}' is not a choice here ({suggest(text, choices)})")
            return choices[text.lower()]
        plain = next(iter(get_args(kind)), kind)  # less its constraints
        try:
            return msgspec.convert(plain(text), kind)
        except msgspec.ValidationError as error:
            expected = re.sub("`float`|`int`", "a number", str(error)).replace("`str`", "text")
            raise ValueError(f"'{text}' is out of range: e{expected[1:]}") from None
        except ValueError:
            raise ValueError(f"'{text}' is not a {'whole ' * (plain is int)}number") from None

    def _text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode) or "\0" in node.value:
            hint = "quote text that holds ': ' or starts with [ or {"
            self.fail(node, "expected a single value here", hint)
        return str(node.value)


def keys_of(kind: type[Section]) -> list[str]:
    return list(kind.__struct_encode_fields__)


def items(node: yaml.Node) -> list[yaml.Node]:
    """The items of a list. A single value is a list of one."""
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    return [] if _is_null(node) else [node]


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _syntax_hint(text: str, index: int, error: yaml.MarkedYAMLError) -> str:
    character = text[index : index + 1]
    if character == "\t":
        return "use spaces, not tabs"
    if "alias" in str(error) or character == "@":
        return 'quote text that starts with * or @, as in "*@example.org"'
    opening = error.context_mark
    if opening and ":\xa0" in text[opening.index : index]:
        return f"line {opening.line + 1} has a no-break space after its colon; type a plain one"
    return f"{error.context} that starts on line {opening.line + 1}" if opening else ""
