"""``llamadyn check``: what the proxy would find, and what it would send."""

from typing import Any

from twisted.internet.task import react
from twisted.web.http_headers import Headers

from llamadyn.config.settings import Settings
from llamadyn.sampling.buckets import Buckets, human_words
from llamadyn.sampling.presets import FirstSampling, bounds_for
from llamadyn.telemetry.events import Choice
from llamadyn.telemetry.text import printable
from llamadyn.upstream.headers import for_model_list, for_upstream
from llamadyn.upstream.server import Profile, Upstream
from llamadyn.wire.chat import ChatRequest
from llamadyn.wire.errors import APIError
from llamadyn.wire.jsonio import dumps


def _say(label: str, text: str) -> None:
    print(printable(f"{label:<10}{text}"))


def run_check(settings: Settings, text: str, model: str, temperature: float | None) -> int:
    """Exits with 1 if the upstream cannot be used."""
    request = {
        "model": settings.backend.model or model,
        "messages": [{"role": "user", "content": text}],
        "temperature": temperature,
    }

    async def check(reactor: Any) -> None:
        found = "is valid" if settings.config_path.exists() else "does not exist: all defaults"
        _say("Config", f"{settings.config_path} {found}")
        upstream = Upstream(reactor, settings, lambda reachable, model: None)
        chat = ChatRequest(dumps(request))
        headers = for_upstream(Headers(), settings)
        usable = await _try_upstream(settings, upstream, headers.copy())
        profile = await upstream.profile(chat.model, headers)
        if usable:
            _describe(settings, profile)
        if text:
            _show_sampling(settings, profile, chat)
        await upstream.connections.close()
        if not usable:
            raise SystemExit(1)

    react(check)
    return 0


async def _try_upstream(settings: Settings, upstream: Upstream, headers: Headers) -> bool:
    backend = settings.backend
    where = f"{backend.name}, at {backend.base_url},"
    try:
        if backend.is_local:
            if await upstream.ask(headers, "/v1/models", None) is None:
                _say("Upstream", f"{where} has no /v1/models. Is that an OpenAI-compatible server?")
                return False
            # llama-server lists its models without a key, but does not show this.
            await upstream.ask(headers, "/props", None)
        else:
            await upstream.ask(
                for_model_list(headers, upstream.configured_dialect), "/models", None
            )
    except APIError as error:
        _say("Upstream", f"{where} cannot be used ({error.status}): {error.message[:300]}")
        return False
    _say("Upstream", f"{where} answers")
    return True


def _describe(settings: Settings, profile: Profile) -> None:
    dialect, model = profile.dialect, profile.model
    _say("Dialect", dialect.name)
    if model.names[0]:
        context = f", context of {model.context_size} tokens" if model.context_size else ""
        _say("Model", model.names[0] + context)
    delivery = settings.backend.delivery
    continues = dialect.continues and delivery != "hold"
    how = "continues the reply in place" if continues else "sends the request again"
    _say("Delivery", f"{delivery}: a retry {how}")


def _show_sampling(settings: Settings, profile: Profile, request: ChatRequest) -> None:
    verdict = Buckets(settings).choose(human_words(request))
    _say("Bucket", f"{verdict.bucket} ({verdict.reason})")
    bounds = bounds_for(settings.models, profile.model.names)
    choices = FirstSampling(settings, request, profile.dialect, bounds).choices(verdict.bucket)
    for index, (field, choice) in enumerate(choices.items()):
        name = profile.dialect.fields.get(field, field)
        _say("" if index else "Sends", f"{name} = {dumps(choice.value).decode()} ({_why(choice)})")


def _why(choice: Choice) -> str:
    source = "the model's bound" if choice.source == "bound" else choice.source
    return (
        source if choice.beaten is None else f"{source}, which beats the preset's {choice.beaten}"
    )
