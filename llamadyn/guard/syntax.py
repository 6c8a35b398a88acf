"""Whether a ```json block is broken, as opposed to sound or only an illustration."""

import json
import re
from collections.abc import Callable

_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
# Outside strings: comments, elisions, placeholders, and the marks of a diff or an edit.
_ILLUSTRATION = re.compile(
    r"//|/\*|#|\.\.\.|…|<[\w |-]+>|\{\{\s*[\w.]|\$\{?\w|^\+|^- |^@@|SEARCH|REPLACE", re.MULTILINE
)
_SEPARATOR = re.compile(r"[\s,]*")
_QUOTE_MARKS = re.compile(r"^[ \t]*>[ >]?", re.MULTILINE)
_DECODER = json.JSONDecoder()


def _parse_values(text: str) -> None:
    """One value, or several in a row as in JSON Lines."""
    at = len(text) - len(text.lstrip())
    while at < len(text):
        _, at = _DECODER.raw_decode(text, at)
        separator = _SEPARATOR.match(text, at)
        at = separator.end() if separator else at


def _is_members(text: str) -> bool:
    try:
        json.loads("{" + text.strip().removesuffix(",") + "}")
    except ValueError:
        return False
    return True


def json_error(block: str, request_text: Callable[[], str]) -> str | None:
    try:
        _parse_values(_QUOTE_MARKS.sub("", block))
    except json.JSONDecodeError as error:
        excused = (
            not error.doc.lstrip().startswith(("{", "[", '"'))
            or _ILLUSTRATION.search(_STRING.sub('""', block))
            or _is_members(block)
            or "".join(block.split()) in "".join(request_text().split())
        )
        near = error.doc[max(0, error.pos - 30) : error.pos + 30]
        return None if excused else f"{error.msg}, line {error.lineno}: {near!r}"
    except (ValueError, RecursionError):
        # Sound JSON, but too deep or with a number too long for Python.
        return None
    return None
