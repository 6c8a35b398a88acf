"""Finds the latest thing that the human wrote."""

from collections.abc import Sequence

from llamadyn.wire.messages import Message


def latest_human_text(messages: Sequence[Message]) -> str:
    for message in reversed(messages):
        if message.role == "user":
            return "\n".join(message.texts())
    return ""
