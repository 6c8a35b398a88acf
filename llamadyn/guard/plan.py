"""What one attempt asks of the upstream."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from llamadyn.guard.draft import Mark
from llamadyn.guard.faults import Fault
from llamadyn.guard.gate import Piece
from llamadyn.telemetry.events import Choice
from llamadyn.wire.request import Prefill

CAP = "max_tokens"
_PENALTIES = ("dry_", "repeat_", "frequency_")
_CLOSE_THOUGHT = {"continue_final_message": "content", "add_generation_prompt": False}


@dataclass(frozen=True)
class Kept:
    """The part of a reply that earlier attempts made, and how much of it the client has."""

    reasoning: str
    content: str
    end: Mark
    shown: Mark
    held: Sequence[Piece] = ()
    tokens: int = 0

    @classmethod
    def nothing(cls, clients_prefill: str) -> "Kept":
        start = Mark(0, len(clients_prefill), 0, 0)
        return cls("", clients_prefill, start, start)

    @property
    def prefill(self) -> Prefill | None:
        return Prefill(self.reasoning, self.content) if self.end.deltas else None


@dataclass(frozen=True)
class Plan:
    # By our names for them. Penalties stay here while they are off, for a later retry to raise.
    choices: Mapping[str, Choice]
    kept: Kept
    # The fault that this attempt answers, and the ones before it.
    causes: tuple[Fault, ...] = ()
    penalised: bool = False
    closes_thought: bool = False

    @property
    def cause(self) -> Fault | None:
        return self.causes[-1] if self.causes else None

    @property
    def retries(self) -> int:
        return len(self.causes)

    def value(self, name: str) -> float | None:
        choice = self.choices.get(name)
        return choice.value if choice and type(choice.value) in (int, float) else None

    @property
    def cap(self) -> int | None:
        """On the whole reply, kept tokens included."""
        cap = self.value(CAP)
        return int(cap) if cap and cap > 0 else None

    def in_force(self) -> dict[str, Choice]:
        """The values that this attempt runs with. Those not from the client are ours to send."""
        choices = {
            name: choice
            for name, choice in self.choices.items()
            if self.penalised or not name.startswith(_PENALTIES)
        }
        changes: dict[str, object] = dict(_CLOSE_THOUGHT) if self.closes_thought else {}
        if self.cap and self.kept.tokens:
            changes[CAP] = max(1, self.cap - self.kept.tokens)
        return choices | retry_choices(changes)

    def without_penalties(self, kept: Kept) -> "Plan":
        thought_is_over = bool(kept.reasoning and not kept.content)
        return replace(self, kept=kept, penalised=False, closes_thought=thought_is_over)


def retry_choices(values: Mapping[str, object]) -> dict[str, Choice]:
    return {name: Choice(name, value, "retry") for name, value in values.items()}
