"""What the user is told about a config that cannot be used."""

from collections.abc import Collection
from difflib import get_close_matches


class ConfigError(Exception):
    """Its str() is a short message for the terminal, with no API key or control code in it."""

    def __init__(self, message: str) -> None:
        super().__init__("".join(c if c.isprintable() else repr(c)[1:-1] for c in message))


def suggestion(name: str, valid: Collection[str]) -> str:
    """The nearest valid name where one is close, and otherwise all of them."""
    if nearest := get_close_matches(name, valid, n=1, cutoff=0.6 if len(valid) > 1 else 0):
        return f"did you mean {nearest[0]}?"
    return f"expected one of {', '.join(valid)}"
