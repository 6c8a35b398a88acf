"""A request names the reply that it wants, so the mock and the checker need share nothing else."""

import itertools
import re
from functools import cached_property
from typing import Self

import msgspec
from msgspec import Struct, field

from bench.speed import texts
from tests.support.replies import rows, tokens

MODEL = "model.gguf"
TOOL = "write_file"
LOOP = "\nLet me check that once more before I go on with the answer."
_PROMPTS = [row["text"] for row in rows("prompts.jsonl")]
_TAG = re.compile(rb"<order ([^>]+)>")


class Order(Struct, array_like=True, dict=True):
    kind: str = "prose"
    length: int = 20
    # Tokens a second. 0 is all at once.
    rate: int = 0
    fault: str = "none"
    # Where a stream breaks: "headers", "prompt" or "reply".
    phase: str = "reply"
    # How many attempts the fault spoils.
    times: int = 1
    seed: int = field(default_factory=itertools.count().__next__)

    @classmethod
    def found_in(cls, body: bytes) -> Self:
        return msgspec.convert(_TAG.search(body)[1].decode().split(), cls, strict=False)

    @property
    def tag(self) -> str:
        return f"<order {' '.join(map(str, msgspec.structs.astuple(self)))}>"

    @cached_property
    def pieces(self) -> list[str]:
        return texts.KINDS[self.kind](self.seed, self.length)

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def halves(self) -> tuple[list[str], list[str]]:
        middle = len(self.pieces) // 2
        return self.pieces[:middle], self.pieces[middle:]

    @property
    def misspelt(self) -> list[str]:
        """The reply with its last brace turned into a bracket."""
        before, _, after = self.text.rpartition("}")
        return tokens(f"{before}]{after}")

    @property
    def question(self) -> str:
        return f"{_PROMPTS[self.seed % len(_PROMPTS)]} (ticket {self.seed})"

    def chat(self, stream: bool = True, turns: list[dict] | None = None) -> bytes:
        system = {"role": "system", "content": f"You are a coding assistant. {self.tag}"}
        messages = [system, *(turns or [{"role": "user", "content": self.question}])]
        body = {"model": MODEL, "messages": messages, "stream": stream}
        if turns or self.kind == "tool":
            body["tools"] = [_declaration(TOOL, self.seed)]
        return msgspec.json.encode(body)

    def completion(self, stream: bool = False) -> bytes:
        return msgspec.json.encode({"prompt": f"{self.tag} {self.question}", "stream": stream})

    def history(self, turns: int) -> list[dict]:
        """An agent at work, at about 2 KB a message: ask, call, result, answer, and again."""
        messages = []
        for turn in range(turns // 4):
            seed = self.seed * turns + turn
            function = {"name": TOOL, "arguments": "".join(texts.tool_arguments(seed, 400))}
            call = {"id": f"call_{seed}", "type": "function", "function": function}
            result = "".join(texts.code(-seed, 1200))
            messages += [
                {"role": "assistant", "content": "".join(texts.prose(seed, 300))},
                {"role": "user", "content": Order(seed=seed).question},
                {"role": "assistant", "content": "", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call["id"], "content": result},
            ]
        return messages


def _declaration(name: str, seed: int) -> dict:
    properties = {"path": {"type": "string"}, "content": {"type": "string"}}
    function = {
        "name": name,
        "description": "".join(texts.prose(seed, 100)),
        "parameters": {"type": "object", "properties": properties, "required": list(properties)},
    }
    return {"type": "function", "function": function}
