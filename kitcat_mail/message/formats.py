"""What a reader is shown of a text part, without the syntax of its format."""

import re

# The next line may open with quote marks and a stuffed space (RFC 3676 sections 4.2 to 4.5).
_SOFT_BREAK = re.compile(r" \r?\n>* ?")
_DELETES_SPACE = re.compile(r'delsp\s*=\s*"?yes')
# RFC 5545 sections 3.1 and 3.3.11
_FOLD = re.compile(r"\r?\n[ \t]")
_EVENT_TEXT = re.compile(r'(?m)^(?:SUMMARY|LOCATION|DESCRIPTION)(?:[^:"\n]|"[^"\n]*"){0,200}:(.*)')
_ALARM = re.compile(r"\nBEGIN:VALARM.*?(?:\nEND:VALARM|\Z)", re.DOTALL)
_ESCAPE = re.compile(r"\\[nN\\]")
_ALL_SYNTAX = frozenset(["text/rtf", "text/vcard", "text/x-vcard", "text/directory"])


def shown_text(text: str, kind: str, content_type: str) -> str:
    """The text to analyse, given the part's MIME type and its whole lower-cased Content-Type."""
    if "html" in kind:  # also the variants for AMP and for watches
        from kitcat_mail.message.html import visible_text  # plain mail never loads the parser

        return visible_text(text)
    if kind == "text/calendar":
        events = _ALARM.sub("", _FOLD.sub("", text))  # an alarm says "Reminder"
        return _ESCAPE.sub(" ", "\n".join(_EVENT_TEXT.findall(events)))
    if kind in _ALL_SYNTAX:
        return ""
    return _SOFT_BREAK.sub("", text) if _DELETES_SPACE.search(content_type) else text
