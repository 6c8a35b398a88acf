"""The sampling of a first attempt: the bucket's preset, where the client has not chosen."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from llamadyn.config.settings import ModelBounds, Settings
from llamadyn.telemetry.events import Choice
from llamadyn.wire.dialects import BUDGET, Dialect
from llamadyn.wire.request import GuardedRequest

# A client that sends one of these has made up its own mind about thinking.
_REASONING_FIELDS = ("reasoning_effort", "reasoning", "thinking", BUDGET)


def bounds_for(models: Mapping[str, ModelBounds], names: Iterable[str]) -> ModelBounds:
    lowered = [name.lower() for name in names]
    for glob, bounds in models.items():
        if any(fnmatchcase(name, glob) for name in lowered):
            return bounds
    return ModelBounds()


@dataclass(frozen=True)
class FirstSampling:
    settings: Settings
    request: GuardedRequest
    dialect: Dialect
    bounds: ModelBounds

    def choices(self, bucket: str) -> dict[str, Choice]:
        preset = vars(self.settings.presets[bucket])
        choices = {
            name: choice for name, value in preset.items() if (choice := self._choose(name, value))
        }
        if field := self.request.cap_field:
            choices["max_tokens"] = Choice("max_tokens", self.request.number(field), "client")
        if self.settings.backend.map_thinking_budget and preset[BUDGET]:
            self._map_budget(preset[BUDGET], choices)
        return choices

    def _choose(self, name: str, preset: float | None) -> Choice | None:
        own = self.request.get(self.dialect.fields.get(name, name))
        wanted = preset if self.dialect.accepts(name) else None
        overrides = wanted is not None and name in self.settings.classification.override_client
        if own is not None and not overrides:
            return Choice(name, own, "client", None if own == wanted else wanted)
        if wanted is None:
            return None
        bounded = self._bounded(wanted) if name == "temperature" else wanted
        if bounded != wanted:
            return Choice(name, bounded, "bound", wanted)
        return Choice(name, wanted, "preset")

    def _bounded(self, temperature: float) -> float:
        least, most = self.bounds.temperature_min, self.bounds.temperature_max
        temperature = temperature if least is None else max(temperature, least)
        return temperature if most is None else min(temperature, most)

    def _map_budget(self, budget: int, choices: dict[str, Choice]) -> None:
        reasoning = self.dialect.reasoning
        if reasoning is None or not self.dialect.accepts(reasoning.name):
            return
        if any(self.request.get(name) is not None for name in _REASONING_FIELDS):
            return
        if cap := choices.get("max_tokens"):
            # The cap covers the answer too.
            budget = budget if budget < cap.value else int(cap.value) // 2
        clashes = [choices[name] for name in reasoning.excludes if name in choices]
        if budget < reasoning.least or any(choice.source == "client" for choice in clashes):
            return
        for choice in clashes:
            del choices[choice.name]
        choices[reasoning.name] = Choice(reasoning.name, reasoning.value_for(budget), "preset")
