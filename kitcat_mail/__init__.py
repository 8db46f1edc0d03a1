"""Sort mail by rules that are learned from your folders and that you can read.

The public names load on first use, so that `import kitcat_mail` costs a command nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from kitcat_mail.errors import KitcatError

if TYPE_CHECKING:
    from kitcat_mail.daemon.handler import Handler
    from kitcat_mail.rules import Classifier, Decision, Reason

__all__ = ["Classifier", "Decision", "Handler", "KitcatError", "Reason", "__version__"]
__version__ = "0.4.0"

_HOMES = {
    "Classifier": "rules",
    "Decision": "rules",
    "Handler": "daemon.handler",
    "Reason": "rules",
}

if not TYPE_CHECKING:  # or a type checker would pass any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
