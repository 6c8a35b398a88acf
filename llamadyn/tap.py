"""``twist llamadyn``: the options, and the services that they make."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from twisted.application.service import IService, MultiService
from twisted.internet.error import CannotListenError
from twisted.logger import FileLogObserver, ILogObserver, Logger, globalLogPublisher
from twisted.python import usage

from llamadyn.config.backends import key_variable
from llamadyn.config.loader import ConfigError, load_settings
from llamadyn.config.location import default_config_path, write_default_config
from llamadyn.config.settings import Settings
from llamadyn.service import ProxyService
from llamadyn.telemetry.events import Instance
from llamadyn.telemetry.logs import DiagnosticLog, log_text
from llamadyn.telemetry.text import printable

_log = Logger(namespace="llamadyn")


class Options(usage.Options):
    synopsis = "[options]"
    optFlags: ClassVar = [
        ["no-dashboard", None, "Write plain logs, even on a terminal."],
        ["demo", None, "Replay recorded replies. Needs no model, key or config."],
    ]
    optParameters: ClassVar = [
        ["provider", None, None, "claude, gemini, openai, openrouter or one from the config."],
        ["config", None, None, "The config file. Default: config.ini in your config folder."],
        ["port", None, None, "The port to listen on, instead of the config's."],
    ]

    def postOptions(self) -> None:
        runner: Any = self.parent or {}
        in_foreground = runner.get("nodaemon", True)
        self["dashboard"] = in_foreground and not self["no-dashboard"] and _owns_terminal()
        # A supervisor needs no pid file, and two instances in one folder would fight over it.
        if in_foreground and runner.get("pidfile") == "twistd.pid":
            runner["pidfile"] = ""
        if self["dashboard"]:
            _keep_off_terminal(runner)
        elif "logFile" in runner and not any(word.startswith("--log-format") for word in sys.argv):
            # Off a terminal, twist would write JSON.
            runner["fileLogObserverFactory"] = partial(
                FileLogObserver, formatEvent=lambda event: f"{log_text(event)}\n"
            )


def _owns_terminal() -> bool:
    try:
        in_front = os.tcgetpgrp(0) == os.tcgetpgrp(1) == os.getpgrp()
    except OSError:
        return False
    return in_front and os.environ.get("TERM", "dumb") != "dumb"


def _no_output() -> ILogObserver:
    return lambda event: None  # type: ignore[return-value]


def _keep_off_terminal(runner: Any) -> None:
    """Both runners log to the terminal unless told otherwise."""
    if "logFile" in runner:
        if runner["logFile"] in (sys.stdout, sys.stderr):
            runner["fileLogObserverFactory"] = lambda file: _no_output()
    elif runner.get("logfile") in (None, "-") and not runner.get("logger"):
        runner["logger"] = f"{__name__}.{_no_output.__name__}"


def makeService(options: Options) -> IService:
    try:
        return _make_service(options)
    except ConfigError as error:
        raise SystemExit(f"llamadyn: {error}") from None
    except CannotListenError as error:
        raise SystemExit(
            f"llamadyn: cannot listen on {error.interface} port {error.port}: "
            f"{error.socketError.strerror}. If another instance has it, choose one with --port."
        ) from None


def _make_service(options: Options) -> IService:
    # Imported late, since the runner chooses the reactor.
    from twisted.internet import reactor

    services = MultiService()
    notes = []
    if options["demo"]:
        from llamadyn.demo.service import DemoService

        demo = DemoService(reactor)
        settings = demo.settings(options["port"])
        notes.append("This is a demo: the replies are recordings, played through the real proxy.")
    else:
        path = Path(options["config"] or default_config_path()).expanduser()
        settings = load_settings(path, options["provider"], options["port"])
        if write_default_config(settings.config_path):
            notes.append(f"Wrote a new config with every default to {settings.config_path}")
    proxy = ProxyService(reactor, settings, replay=bool(options["demo"]))
    lines = [printable(line) for line in _description(settings, proxy.hub.instance) + notes]
    if options["dashboard"]:
        print(*lines, sep="\n", flush=True)
    # The runner repeats what is logged before it has started, so our file waits until then.
    reactor.callWhenRunning(_start_log, settings, lines)

    # Services stop in the reverse order, so the terminal is back while replies still finish.
    proxy.setServiceParent(services)
    if options["demo"]:
        demo.play_to(proxy.hub.instance.listen_url)
        demo.setServiceParent(services)
    if options["dashboard"]:
        from llamadyn.dashboard.service import DashboardService

        DashboardService(reactor, proxy.hub, reactor.stop).setServiceParent(services)
    return services


def _start_log(settings: Settings, first_lines: list[str]) -> None:
    try:
        settings.log_dir.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        _log.warn("Cannot make {path}: {why}", path=settings.log_dir, why=error.strerror)
    globalLogPublisher.addObserver(DiagnosticLog(settings.log_path))
    for line in first_lines:
        _log.info("{line}", line=line)


def _description(settings: Settings, instance: Instance) -> list[str]:
    backend = settings.backend
    lines = [
        f"llamadyn is listening on {instance.listen_url}",
        f"Backend: {backend.name}, at {backend.base_url}",
        f"Config:  {settings.config_path}",
        f"Log:     {settings.log_path}",
    ]
    if not (backend.is_local or backend.api_key):
        lines.append(
            f"Warning: {backend.name} has no API key. "
            f"Set {key_variable(backend.name)}, or api_key in [provider.{backend.name}]."
        )
    return lines
