"""Chooses the upstream that an instance serves, and settles its port and key."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from llamadyn.config import keys, values
from llamadyn.config.errors import ConfigError, suggestion
from llamadyn.config.inifile import IniFile, Section
from llamadyn.config.settings import LOCAL, Backend, Server

BUILT_IN = {
    provider.name: provider
    for provider in (
        Backend("claude", 9092, "https://api.anthropic.com/v1", dialect="claude"),
        Backend(
            "gemini",
            9093,
            "https://generativelanguage.googleapis.com/v1beta/openai",
            dialect="gemini",
        ),
        Backend("openai", 9094, "https://api.openai.com/v1", dialect="openai"),
        Backend("openrouter", 9095, "https://openrouter.ai/api/v1", dialect="openrouter"),
    )
}
FIRST_SPARE_PORT = 9096

# Other programs set these too, so a key meant for llamadyn comes first, even one in the file.
_LAST_RESORT_VARIABLES = {"claude": "ANTHROPIC_API_KEY"}
# The name becomes part of file names and of an environment variable.
_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")
_NO_PORT = -1


def key_variable(provider: str) -> str:
    """The environment variable that holds a provider's key."""
    return re.sub(r"\W", "_", provider.upper()) + "_API_KEY"


def choose_backend(
    ini: IniFile, server: Server, name: str | None, environ: Mapping[str, str]
) -> Backend:
    """Every provider's section is checked, whichever is chosen."""
    providers = _read_providers(ini, server)
    name = LOCAL if name is None else name.lower()
    if name == LOCAL:
        return Backend(
            listen_port=server.listen_port,
            base_url=server.upstream_url,
            api_key=server.api_key,
            dialect=server.dialect,
            delivery=server.delivery,
        )
    if name not in providers:
        raise ConfigError(
            f'unknown provider "{name}"; the valid names are {", ".join([LOCAL, *providers])}. '
            f"To add one, give [provider.NAME] a base_url in {ini.path}"
        )
    api_key = (
        _environment_key(key_variable(name), environ)
        or providers[name].api_key
        or _environment_key(_LAST_RESORT_VARIABLES.get(name, ""), environ)
    )
    return replace(providers[name], api_key=api_key)


def _environment_key(variable: str, environ: Mapping[str, str]) -> str:
    try:
        return values.secret(environ.get(variable, ""))
    except ValueError as error:
        raise ConfigError(f"the environment variable {variable}: {error}") from None


def _read_providers(ini: IniFile, server: Server) -> dict[str, Backend]:
    providers = BUILT_IN | {
        name: _read_provider(name, section) for name, section in ini.family("provider").items()
    }
    taken = {server.listen_port, *(provider.listen_port for provider in providers.values())}
    spare = (port for port in count(FIRST_SPARE_PORT) if port not in taken)
    return {
        name: replace(provider, listen_port=next(spare))
        if provider.listen_port == _NO_PORT
        else provider
        for name, provider in providers.items()
    }


def _read_provider(name: str, section: Section) -> Backend:
    if name == LOCAL:
        raise section.error("the local server's settings go in [server]")
    if not _NAME.fullmatch(name):
        raise section.error("a provider's name is up to 64 of a-z, 0-9, _, . and -")
    defaults = BUILT_IN.get(name, Backend(name, _NO_PORT, base_url="", dialect="generic"))
    provider = section.over(defaults, keys.PROVIDER)
    if not provider.base_url:
        problem = f"is needed unless the provider is built in; {suggestion(name, BUILT_IN)}"
        raise section.error(problem, "base_url")
    return replace(
        provider,
        dialect=defaults.dialect if provider.dialect == "auto" else provider.dialect,
        tokens_sec_multiplier=provider.tokens_sec_multiplier or defaults.tokens_sec_multiplier,
    )
