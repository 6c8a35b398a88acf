"""Tool calls that a server left as text, in the Hermes JSON and Qwen XML forms."""

import re
from collections.abc import Mapping
from typing import Any

from llamadyn.guard.markup import Markup
from llamadyn.guard.toolcalls import call_error
from llamadyn.wire.chunks import member
from llamadyn.wire.jsonio import JSONObject, dumps, loads

# How a call opens, with its whitespace and name taken out, and what then closes it.
_OPENINGS = {
    '<tool_call>{"': "</tool_call>",
    "<tool_call><function=><": "</tool_call>",
    "<function=><": "</function>",
}
# Qwen often leaves out the opening tag, yet writes this one.
_STRAY_CLOSING = "</tool_call>"
_LONGEST_OPENING = 200
_NAME = re.compile(r"(?<=<function=)[\w.-]+")

_CALL = re.compile(
    r"\s*(?:<tool_call>\s*(?P<json>\{.*?\})\s*</tool_call>"
    r"|(?:<tool_call>\s*)?<function=(?P<name>[^>\n]+)>(?P<body>.*?)</function>"
    r"(?:\s*</tool_call>)?)\s*",
    re.DOTALL,
)
_PARAMETER = re.compile(r"\s*<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>\s*", re.DOTALL)


class TextCalls:
    """Follows a text, to know whether it ends in calls, or in what may yet become one."""

    def __init__(self, markup: Markup) -> None:
        self._markup = markup
        self.start: int | None = None
        self._length = 0
        self._unread = ""
        self._closing = ""

    def feed(self, text: str) -> None:
        self._length += len(text)
        if self.start is not None or "<" in text:
            self._unread += text
            while self._skip_call() if self._closing else self._find_call():
                pass

    def _skip_call(self) -> bool:
        _, closed, rest = self._unread.partition(self._closing)
        if closed:
            self._unread, self._closing = rest, ""
        else:
            self._unread = self._unread[-len(self._closing) :]
        return bool(closed)

    def _find_call(self) -> bool:
        before, bracket, after = self._unread.partition("<")
        if before.strip():
            self.start = None
        self._unread = bracket + after
        if not bracket:
            return False
        at = self._length - len(self._unread)
        head = _NAME.sub("", "".join(self._unread[:_LONGEST_OPENING].split()))
        openings = dict(_OPENINGS)
        if self.start is not None:
            openings[_STRAY_CLOSING] = _STRAY_CLOSING
        self._closing = next((end for text, end in openings.items() if head.startswith(text)), "")
        undecided = len(self._unread) < _LONGEST_OPENING and any(
            text.startswith(head) for text in openings
        )
        if (self._closing or undecided) and not self._markup.fence_at(at):
            self.start = at if self.start is None else self.start
            return bool(self._closing)
        self.start, self._unread, self._closing = None, after, ""
        return True


def _typed(value: str, schema: Any) -> Any:
    """XML has only text, so the tool's schema tells what was meant."""
    kind = member(schema, "type", object)
    if kind == "string" or (isinstance(kind, list) and "string" in kind):
        return value
    try:
        return loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return value


def _matches(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """Raises ValueError unless `text` is nothing but matches."""
    found: list[re.Match[str]] = []
    while (at := found[-1].end() if found else 0) < len(text):
        match = pattern.match(text, at)
        if match is None:
            raise ValueError("not a call")
        found.append(match)
    return found


def _read(call: re.Match[str], tools: Mapping[str, JSONObject]) -> tuple[str, str]:
    if call["json"]:
        fields = loads(call["json"])
        name, arguments = str(fields.get("name")), fields.get("arguments", fields.get("parameters"))
    else:
        name = call["name"].strip()
        schemas = member(tools.get(name), "properties", dict) or {}
        parameters = (match.groups() for match in _matches(_PARAMETER, call["body"].strip()))
        arguments = {key: _typed(value, schemas.get(key)) for key, value in parameters}
    return name, arguments if isinstance(arguments, str) else dumps(arguments or {}).decode()


def read_calls(text: str, tools: Mapping[str, JSONObject]) -> list[tuple[str, str]]:
    """Names and arguments, if `text` is only whole and valid calls to declared tools."""
    try:
        calls = [_read(call, tools) for call in _matches(_CALL, text)]
    except ValueError:
        return []
    sound = all(name in tools and not call_error(name, args, tools) for name, args in calls)
    return calls if sound else []
