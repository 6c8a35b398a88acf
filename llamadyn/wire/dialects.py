"""What each kind of upstream accepts. We speak llama-server's names, and translate here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from llamadyn.wire.jsonio import JSONObject

BUDGET = "thinking_budget_tokens"

# A new name for each of some fields, or None to send it no more.
Amendments = Mapping[str, str | None]


@dataclass(frozen=True)
class Reasoning:
    """A provider's own field for a thinking budget."""

    name: str
    value_for: Callable[[int], Any]
    # The budget must be at least this, and below the token cap.
    least: int = 1
    # Fields that the provider refuses beside it.
    excludes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dialect:
    name: str
    # Each field that we may add, and the name that it has there.
    fields: Mapping[str, str]
    reasoning: Reasoning | None = None
    max_temperature: float = 2.0
    # Whether it goes on from a trailing assistant message: its content, and its thinking.
    continues: bool = False
    resumes_thinking: bool = False
    sends_usage_unasked: bool = False
    # Where its model list wants the key, if not as a bearer token, and what else it wants.
    models_key_header: bytes | None = None
    models_headers: tuple[tuple[bytes, bytes], ...] = ()

    def accepts(self, field: str) -> bool:
        return field in self.fields

    def translate(self, ours: JSONObject) -> JSONObject:
        return {self.fields[name]: value for name, value in ours.items() if name in self.fields}

    def amended(self, names: Amendments) -> "Dialect":
        if not names:
            return self
        fields = {field: name for field, name in {**self.fields, **names}.items() if name}
        return replace(self, fields=fields)


def _fields(names: str, **renamed: str) -> dict[str, str]:
    common = "stream stream_options temperature max_tokens"
    return {name: name for name in f"{common} {names}".split()} | renamed


def _effort(budget: int) -> str:
    return "low" if budget <= 2048 else "medium" if budget <= 8192 else "high"


_EFFORT = Reasoning("reasoning_effort", _effort)

LLAMA_SERVER = Dialect(
    "llama-server",
    _fields(
        f"top_p top_k seed {BUDGET} repeat_penalty repeat_last_n dry_multiplier dry_base "
        "dry_allowed_length dry_sequence_breakers dry_penalty_last_n return_progress "
        "timings_per_token continue_final_message add_generation_prompt"
    ),
    continues=True,
    resumes_thinking=True,
)
GENERIC = Dialect("generic", _fields("top_p seed frequency_penalty reasoning_effort"), _EFFORT)

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        LLAMA_SERVER,
        GENERIC,
        Dialect(
            "vllm",
            _fields(
                "top_p top_k seed",
                repeat_penalty="repetition_penalty",
                thinking_budget_tokens="thinking_token_budget",
            ),
        ),
        Dialect("ollama", _fields("top_p seed frequency_penalty")),
        Dialect("lmstudio", _fields("top_p top_k seed repeat_penalty")),
        Dialect(
            "openai",
            _fields(
                "top_p seed frequency_penalty reasoning_effort", max_tokens="max_completion_tokens"
            ),
            _EFFORT,
        ),
        # No top_p: Claude refuses it beside temperature.
        Dialect(
            "claude",
            _fields("thinking"),
            Reasoning(
                "thinking",
                lambda budget: {"type": "enabled", "budget_tokens": budget},
                least=1024,
                excludes=("temperature",),
            ),
            max_temperature=1.0,
            models_key_header=b"x-api-key",
            models_headers=((b"anthropic-version", b"2023-06-01"),),
        ),
        Dialect("gemini", _fields("top_p reasoning_effort"), _EFFORT),
        Dialect(
            "openrouter",
            _fields("top_p top_k seed reasoning", repeat_penalty="repetition_penalty"),
            Reasoning("reasoning", lambda budget: {"max_tokens": budget}, least=1024),
            sends_usage_unasked=True,
        ),
    )
}
