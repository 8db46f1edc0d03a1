"""Failures that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from os import PathLike

_CHOICES_SHOWN = 25


class KitcatError(Exception):
    """A failure whose text names the cause and, where it can, the cure."""


class UsageError(KitcatError):
    """A mistake on the command line, which has an exit status of its own."""


class FileError(KitcatError):
    """A mistake at a known place in a file, printed as `path:line:column: problem (hint)`."""

    def __init__(
        self, path: str | PathLike[str], line: int, column: int, problem: str, hint: str = ""
    ) -> None:
        super().__init__(path, line, column, problem, hint)
        self.path, self.line, self.column = path, line, column
        self.problem, self.hint = problem, hint

    def __str__(self) -> str:
        hint = f" ({self.hint})" if self.hint else ""
        return f"{self.path}:{self.line}:{self.column}: {self.problem}{hint}"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint that names the choice nearest to a misspelt word, or else lists them."""
    from difflib import get_close_matches

    known = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(word.casefold(), known, n=1):
        return f"did you mean '{known[nearest[0]]}'?"
    shown = list(known.values())[:_CHOICES_SHOWN]
    return f"choose from {', '.join(shown)}{', ...' * (len(shown) < len(known))}"
