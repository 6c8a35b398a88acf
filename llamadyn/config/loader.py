"""Turns config.ini, the command line and the environment into Settings."""

import os
from collections.abc import Mapping
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from llamadyn.config import keys
from llamadyn.config.backends import BUILT_IN, choose_backend
from llamadyn.config.buckets import read_classification, read_model_bounds, read_presets
from llamadyn.config.errors import ConfigError, suggestion
from llamadyn.config.inifile import IniFile, read_ini
from llamadyn.config.location import absolute
from llamadyn.config.settings import PRESETS, Backend, Detection, Retry, Server, Settings

__all__ = ["ConfigError", "load_settings"]

_SECTIONS = ("server", "classification", "detection", "retry")
_FAMILIES = ("provider", "preset", "model")


def load_settings(
    path: Path,
    provider: str | None = None,
    port: int | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Settings:
    """A missing file gives the defaults. Anything wrong is a ConfigError."""
    ini = read_ini(absolute(path))
    _refuse_unknown_sections(ini)
    server = ini.section("server").over(Server(), keys.SERVER)
    if not _is_loopback(server.listen_host) and not server.client_api_key:
        problem = "listening beyond loopback needs client_api_key, or anyone could use the upstream"
        raise ini.section("server").error(problem, "listen_host")
    backend = _on_port(choose_backend(ini, server, provider, environ), port)
    _refuse_calling_itself(ini, server, backend)
    presets = read_presets(ini)
    return Settings(
        config_path=ini.path,
        log_dir=absolute(server.log_dir, start=ini.path.parent),
        server=server,
        backend=backend,
        classification=read_classification(ini, list(presets)),
        presets=presets,
        models=read_model_bounds(ini),
        detection=ini.section("detection").over(Detection(), keys.DETECTION),
        retry=ini.section("retry").over(Retry(), keys.RETRY),
    )


def _refuse_unknown_sections(ini: IniFile) -> None:
    for name, section in ini.sections.items():
        family, _, member = name.partition(".")
        if name in _SECTIONS or (family in _FAMILIES and member):
            continue
        valid = [*_SECTIONS, *(f"{kind}.{member or 'NAME'}" for kind in _FAMILIES)]
        if name in BUILT_IN or name in PRESETS:
            valid = [f"provider.{name}" if name in BUILT_IN else f"preset.{name}"]
        raise section.error(f"unknown section; {suggestion(name, valid)}")


def _on_port(backend: Backend, port: int | None) -> Backend:
    if port is None:
        return backend
    try:
        return replace(backend, listen_port=keys.PORT(str(port)))
    except ValueError as error:
        raise ConfigError(f"--port: {error}") from None


def _refuse_calling_itself(ini: IniFile, server: Server, backend: Backend) -> None:
    upstream = urlsplit(backend.base_url)
    host = upstream.hostname
    aliases = {"localhost", "127.0.0.1", "0.0.0.0"}
    same_host = host == server.listen_host or {host, server.listen_host} <= aliases
    if same_host and upstream.port == backend.listen_port:
        section, key = "server", "upstream_url"
        if not backend.is_local:
            section, key = f"provider.{backend.name}", "base_url"
        problem = f"llamadyn itself would listen on port {upstream.port}; give one of them another"
        raise ini.section(section).error(problem, key)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
