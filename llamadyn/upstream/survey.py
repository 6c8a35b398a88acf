"""Asking a local server what it is, what it serves, and whether it continues a reply."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import Any

from llamadyn.wire.chunks import member, objects
from llamadyn.wire.dialects import DIALECTS, GENERIC, LLAMA_SERVER, Dialect
from llamadyn.wire.jsonio import JSONObject

# Takes a path, and a body to POST. Gives the reply's JSON, or None if there is no such route.
Ask = Callable[[str, JSONObject | None], Awaitable[Any]]

_OWNERS = {
    "llamacpp": "llama-server",
    "vllm": "vllm",
    "library": "ollama",
    "organization_owner": "lmstudio",
}
# A route that only that server has, and a member of its answer.
_SIGNS = (("/api/version", "version", "ollama"), ("/api/v0/models", "data", "lmstudio"))
_MARKER = "The reply goes on from"


@dataclass(frozen=True)
class Model:
    # What it is called, and its file, which may say more than an alias does.
    names: tuple[str, ...]
    context_size: int | None = None


@dataclass(frozen=True)
class Survey:
    dialect: Dialect
    models: dict[str, Model]

    def serving(self, asked_for: str) -> Model:
        """A llama-server with one model serves it under any name."""
        if len(self.models) == 1 and self.dialect.name == LLAMA_SERVER.name:
            return next(iter(self.models.values()))
        return self.models.get(asked_for) or Model((asked_for,))


def listed_models(listing: Any) -> dict[str, Model]:
    return {
        str(entry.get("id")): Model(
            (str(entry.get("id")),),
            member(entry.get("meta"), "n_ctx", int) or member(entry, "max_model_len", int),
        )
        for entry in objects(member(listing, "data", list))
    }


async def survey(ask: Ask, configured: str) -> Survey:
    listing = await ask("/v1/models", None)
    models = listed_models(listing)
    owners = (str(entry.get("owned_by")) for entry in objects(member(listing, "data", list)))
    name = configured if configured != "auto" else _OWNERS.get(next(owners, ""))
    if name in (None, LLAMA_SERVER.name):
        props = await ask("/props", None)
        if (defaults := member(props, "default_generation_settings", dict)) is not None:
            return Survey(LLAMA_SERVER, _with_props(models, props, defaults))
    for path, field, candidate in _SIGNS:
        if name is None and member(await ask(path, None), field, object) is not None:
            name = candidate
    return Survey(DIALECTS[name] if name else GENERIC, models)


def _with_props(
    models: dict[str, Model], props: JSONObject, defaults: JSONObject
) -> dict[str, Model]:
    if len(models) > 1:
        return models
    # This class splits a path at either kind of slash.
    file = PureWindowsPath(member(props, "model_path", str) or "").name
    name, model = next(iter(models.items()), (file, Model(())))
    context_size = member(defaults, "n_ctx", int) or model.context_size
    return {name: Model((name, file), context_size)}


async def confirm_prefill(ask: Ask, dialect: Dialect, model: str) -> Dialect:
    """Flags and templates can switch prefill off, and then a retry would start the reply again."""

    async def goes_on_from(turn: JSONObject) -> bool:
        messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", **turn}]
        applied = await ask("/apply-template", {"model": model, "messages": messages})
        return bool((member(applied, "prompt", str) or "").endswith(_MARKER))

    continues = dialect.continues and await goes_on_from({"content": _MARKER})
    thinks = continues and await goes_on_from({"content": "", "reasoning_content": _MARKER})
    return replace(dialect, continues=continues, resumes_thinking=thinks)
