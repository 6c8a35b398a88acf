"""A conversation, decoded no further than it is read."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from llamadyn.wire.jsonio import loads, raw_members

_NULL = Raw(b"null")


class Message(Struct, gc=False):
    role: str = ""
    content: Raw = _NULL
    tool_calls: Raw = _NULL
    tool_call_id: Raw = _NULL

    def texts(self) -> list[str]:
        """The text parts of the content. A plain string is one part."""
        content = loads(self.content)
        parts: list[Any] = content if isinstance(content, list) else [content]
        texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
        return [text for text in texts if isinstance(text, str)]


_decode = msgspec.json.Decoder(list[Message]).decode


def read_messages(data: Raw | bytes) -> list[Message]:
    """Raises ValueError unless `data` is a list of objects."""
    try:
        return _decode(data)
    except ValueError:
        items = loads(data)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError("it is not a list of objects")
    return [
        Message(
            str(item.get("role")),
            **raw_members({name: item.get(name) for name in Message.__struct_fields__[1:]}),
        )
        for item in items
    ]
