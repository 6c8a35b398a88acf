"""A model that follows a script, and goes wrong as small models do."""

import json
import re
from dataclasses import dataclass
from typing import Any

from e2e.script import FILE_NAME, LOOP, QUESTION_BUCKET, REQUEST, REQUEST_BUCKET, THOUGHT, Turn

Json = dict[str, Any]

# Long enough that a loop which nobody aborts is unmistakable in the client's history.
_LOOP_REPEATS = 60
# Late enough that one rise of the cap leaves room for the rest.
_CUT_AT = 0.8
# Side requests share the endpoint: OpenCode's titles and aider's commit messages.
_ASIDE = re.compile("You are a title generator|one-line Git commit messages")


@dataclass
class Attempt:
    """`turn` is None for a side request. `text` is all the content, the prefill included."""

    turn: int | None
    request: Json
    deltas: list[Json]
    finish_reason: str
    text: str


class ScriptedModel:
    def __init__(self, turns: list[Turn]) -> None:
        self.turns = turns
        self.attempts: list[Attempt] = []

    def generate(self, request: Json) -> Attempt:
        messages = request["messages"]
        prefill = messages[-1] if messages[-1]["role"] == "assistant" else {}
        if _ASIDE.search(str(messages[0]["content"])):
            number, turn = None, Turn("", "Correct the sum")
        else:
            number = self._turn_after(messages[:-1] if prefill else messages)
            turn = self.turns[number]
        issue = "" if self.attempts_at(number) else turn.issue

        kept = prefill.get("content") or ""
        thought = "" if kept else THOUGHT.removeprefix(prefill.get("reasoning_content") or "")
        whole = _content(turn, kept, issue)
        # A prefill that is no start of the reply gets all of it again, which the checks notice.
        deltas = [{"reasoning_content": token} for token in _tokens(thought)]
        deltas += [{"content": token} for token in _tokens(whole.removeprefix(kept))]
        if turn.tool and issue != "repetition":
            deltas += _call(turn, f"call_{len(self.attempts)}", issue, is_penalised(request))

        cap = request.get("max_tokens") or request.get("max_completion_tokens") or len(deltas)
        if issue == "truncated":
            cap = int(len(deltas) * _CUT_AT)
        finish_reason = "tool_calls" if turn.tool else "stop"
        if cap < len(deltas) or issue == "repetition":
            finish_reason = "length"
        self.attempts.append(Attempt(number, request, deltas[:cap], finish_reason, whole))
        return self.attempts[-1]

    def attempts_at(self, turn: int | None) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.turn == turn]

    def _turn_after(self, history: list[Json]) -> int:
        """The turn after the latest one in the history. The last turn repeats if asked to."""
        said = "".join(assistant_texts(history))
        done = [n for n, turn in enumerate(self.turns) if turn.opening.strip() in said]
        bucket = REQUEST_BUCKET if REQUEST in json.dumps(history) else QUESTION_BUCKET
        first = [turn.bucket for turn in self.turns].index(bucket)
        return min(max([first - 1, *done]) + 1, len(self.turns) - 1)


def assistant_texts(messages: list[Json]) -> list[str]:
    return [message.get("content") or "" for message in messages if message["role"] == "assistant"]


def is_penalised(request: Json) -> bool:
    return bool(request.get("dry_multiplier", 0) > 0 or request.get("repeat_penalty", 1) > 1)


def _content(turn: Turn, kept: str, issue: str) -> str:
    if issue == "repetition":
        return turn.opening + LOOP * _LOOP_REPEATS
    # Finish whichever repeat the prefill stops in, then move on.
    looped = kept.removeprefix(turn.opening)
    repeats = looped.count(LOOP)
    tail = looped[repeats * len(LOOP) :]
    if tail and LOOP.startswith(tail):
        repeats += 1
    return turn.opening + LOOP * repeats + turn.rest


def _call(turn: Turn, call_id: str, issue: str, penalised: bool) -> list[Json]:
    arguments = json.dumps(turn.arguments)
    if issue == "bad_tool_call":
        arguments = arguments.removesuffix('"}') + "}"
    if penalised:  # a real model cannot copy a name exactly under a penalty
        arguments = arguments.replace(FILE_NAME, FILE_NAME.replace("c", "k"))
    head = {"id": call_id, "type": "function", "function": {"name": turn.tool, "arguments": ""}}
    pieces = [{"function": {"arguments": token}} for token in _tokens(arguments)]
    return [{"tool_calls": [{"index": 0, **piece}]} for piece in (head, *pieces)]


def _tokens(text: str) -> list[str]:
    return re.findall(r" ?\w+| ?[^\w\s]+|\s", text)
