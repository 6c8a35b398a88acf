"""The conversation that every client has: one question about a file, then one edit to it."""

from dataclasses import dataclass, field
from pathlib import Path

FILE_NAME = "calc.py"
WRONG_LINE = "    return left - right\n"
RIGHT_LINE = "    return left + right\n"
_HEAD = 'def add(left, right):\n    """The sum of two numbers."""\n'
FILE_BEFORE = _HEAD + WRONG_LINE
FILE_AFTER = _HEAD + RIGHT_LINE

# The question's bucket is not the one that a lost or mangled human turn would fall into.
QUESTION, QUESTION_BUCKET = "Explain why add gives the wrong sum.", "explanation"
REQUEST, REQUEST_BUCKET = "Now fix it.", "strict_code"

THOUGHT = "The user cares about one small function here."
LOOP = "I should look at the function once more to be sure of the sign.\n"
_ANSWER = "It subtracts its right operand where it ought to add it."


@dataclass(frozen=True)
class Turn:
    """One reply of the model. `issue` is the way in which its first attempt goes wrong."""

    bucket: str
    # A first attempt that loops does so after this.
    opening: str
    rest: str = ""
    tool: str = ""
    arguments: dict[str, object] = field(default_factory=dict)
    issue: str = ""


def with_tools(
    read: tuple[str, dict[str, object]], edit: tuple[str, dict[str, object]]
) -> list[Turn]:
    """The loop comes just before a call, so the call is only right if penalties end in time."""
    return [
        Turn(QUESTION_BUCKET, "Let me read the code.\n", "Opening it now.", *read, "repetition"),
        Turn(QUESTION_BUCKET, _ANSWER),
        Turn(REQUEST_BUCKET, "One character has to change.", "", *edit, "bad_tool_call"),
        Turn(REQUEST_BUCKET, "The function now returns the sum."),
    ]


def with_search_and_replace(file: Path) -> list[Turn]:
    """Naming the file makes aider add it to the chat, in a user turn that no human wrote."""
    edit = f"{file.name}\n```python\n<<<<<<< SEARCH\n{FILE_BEFORE}=======\n{FILE_AFTER}"
    edit += ">>>>>>> REPLACE\n```\n"
    return [
        Turn(QUESTION_BUCKET, f"Please add {file.name} to the chat."),
        Turn(QUESTION_BUCKET, "Thanks, I can see the code.\n", _ANSWER, issue="repetition"),
        Turn(REQUEST_BUCKET, "One character has to change.\n\n", edit, issue="truncated"),
    ]
