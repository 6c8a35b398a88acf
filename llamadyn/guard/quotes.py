"""Whether a stretch of a reply is copied from the request."""

import re
from functools import cached_property

from llamadyn.wire.request import GuardedRequest

# A copy may differ in escapes, line ends, line numbers, indentation and the marks of a diff.
_NOT_LETTERS = re.compile(r"\\+(?:u[0-9a-fA-F]{4}|[nrt])|[^\w\\]+|[\d_\\]")
# A stretch may begin or end inside an escape, which then looks like letters.
_RAGGED_END = 5
_FEWEST_LETTERS = 24


class Quotes:
    def __init__(self, request: GuardedRequest) -> None:
        self._request = request

    @cached_property
    def _letters(self) -> str:
        return _NOT_LETTERS.sub("", self._request.text)

    def has(self, stretch: str) -> bool:
        letters = _NOT_LETTERS.sub("", stretch)[_RAGGED_END:-_RAGGED_END]
        if len(letters) < _FEWEST_LETTERS:
            return stretch in self._request.text
        return letters in self._letters
