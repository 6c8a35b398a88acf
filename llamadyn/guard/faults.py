"""What can be wrong with a reply."""

from dataclasses import dataclass
from typing import Literal

from llamadyn.guard.draft import Mark

Issue = Literal[
    "repetition", "truncated", "bad_syntax", "bad_tool_call", "empty", "stuck", "interrupted"
]

# Where in the reply it is. "exact" is any text that penalties would break: JSON, calls and edits.
Place = Literal["thinking", "prose", "code", "exact"]

BEFORE_CALLS = Mark(opaque=0)

# From the least use to a client to the most.
_WORTH: tuple[Issue, ...] = (
    "interrupted",
    "empty",
    "repetition",
    "truncated",
    "bad_tool_call",
    "bad_syntax",
    "stuck",
)


@dataclass(frozen=True)
class Fault:
    issue: Issue
    detail: str
    # How much a retry may keep. None: nothing.
    keep: Mark | None
    place: Place = "prose"
    # If nothing better comes, the reply is cut here and ends in `length`. None: it stays whole.
    cut: Mark | None = None
    # Characters in one copy of a loop.
    period: int = 0

    @property
    def worth(self) -> int:
        """Which of two bad attempts to deliver."""
        gave_nothing = self.issue == "empty" and self.cut is not None
        return -1 if gave_nothing else _WORTH.index(self.issue)
