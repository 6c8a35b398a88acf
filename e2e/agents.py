"""How to install, set up and talk to each real client."""

import json
import os
import platform
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from e2e import script
from e2e.script import Turn

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "llamadyn-dev/clients"

_ARCHITECTURE = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_SECONDS_PER_COMMAND = 180


class Agent(ABC):
    """One client with a home folder of its own, whose project holds the file to edit."""

    name: str
    version: str
    # Relative to the folder that it is installed in.
    program: str
    environment: ClassVar[dict[str, str]]
    # What it prints when something goes wrong.
    error: re.Pattern[str]
    override_client = ""
    # Whether it can go on with a conversation without a terminal.
    resumes = True

    def __init__(self, home: Path) -> None:
        self.home = home
        self.file = home / "project" / script.FILE_NAME
        self.output = ""
        self.failures: list[str] = []

    @classmethod
    def folder(cls) -> Path:
        return CACHE / f"{cls.name}-{cls.version}"

    @classmethod
    @abstractmethod
    def install_commands(cls) -> list[list[str]]: ...

    @abstractmethod
    def turns(self) -> list[Turn]: ...

    @abstractmethod
    def converse(self, url: str) -> None:
        """Put the script's question, then its request."""

    def run(self, *arguments: str, **environment: str) -> None:
        """The client sees nothing of the caller's environment but PATH, and so no real key."""
        environment |= {"HOME": str(self.home), "PATH": os.environ["PATH"], **self.environment}
        # A file, since a daemon that the client leaves behind would hold a pipe open.
        log = self.home / "client.log"
        with log.open("a") as output:
            try:
                subprocess.run(
                    [self.folder() / self.program, *arguments],
                    cwd=self.file.parent,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=_SECONDS_PER_COMMAND,
                    check=True,
                )
            except subprocess.SubprocessError as failure:
                self.failures.append(str(failure))
        self.output = log.read_text(errors="replace")


def _npm_install(folder: Path, package: str) -> list[list[str]]:
    # No install scripts: they would run the client outside the network namespace.
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    return [["npm", "install", *options, "--prefix", str(folder), package]]


class Cline(Agent):
    name = "cline"
    version = "3.0.76"
    program = "node_modules/.bin/cline"
    environment: ClassVar = {"CLINE_TELEMETRY_DISABLED": "1", "CLINE_NO_AUTO_UPDATE": "1"}
    error = re.compile(r'"type":"error"|"error":|"success":false|"finishReason":"(?!completed)')
    resumes = False

    @classmethod
    def install_commands(cls) -> list[list[str]]:
        return _npm_install(cls.folder(), f"cline@{cls.version}")

    def turns(self) -> list[Turn]:
        path = str(self.file)
        read, answer, *edit = script.with_tools(
            ("read_files", {"files": [{"path": path}]}),
            (
                "editor",
                {"path": path, "old_text": script.WRONG_LINE, "new_text": script.RIGHT_LINE},
            ),
        )
        # Without --act, Cline adds a user message of its own, and wants this call at the end.
        submission = {"summary": answer.opening, "verified": True}
        return [read, replace(answer, tool="submit_and_exit", arguments=submission), *edit]

    def converse(self, url: str) -> None:
        provider = ["--provider", "openai-compatible", "--apikey", "x", "--modelid", "local-model"]
        self.run("auth", *provider, "--baseurl", url)
        self.run("--json", script.QUESTION)
        self.run("--json", "--act", script.REQUEST)


class OpenCode(Agent):
    name = "opencode"
    version = "1.19.5"
    _package = f"opencode-linux-{_ARCHITECTURE}"
    program = f"node_modules/{_package}/bin/opencode"
    environment: ClassVar = {"OPENCODE_DISABLE_MODELS_FETCH": "1"}
    error = re.compile(r'"(type|status)":"error"|"tool":"invalid"|"reason":"(?!stop|tool-calls)')

    @classmethod
    def install_commands(cls) -> list[list[str]]:
        return _npm_install(cls.folder(), f"{cls._package}@{cls.version}")

    def turns(self) -> list[Turn]:
        path = {"filePath": str(self.file)}
        change = {"oldString": script.WRONG_LINE, "newString": script.RIGHT_LINE}
        return script.with_tools(("read", {**path}), ("edit", {**path, **change}))

    def converse(self, url: str) -> None:
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": url, "apiKey": "x"},
            "models": {"local-model": {}},
        }
        config = {"model": "llamadyn/local-model", "provider": {"llamadyn": provider}}
        path = self.home / ".config/opencode/opencode.json"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(config | {"autoupdate": False, "share": "disabled"}))
        self.run("run", "--format", "json", script.QUESTION)
        self.run("run", "--format", "json", "--continue", script.REQUEST)


class Aider(Agent):
    name = "aider"
    version = "0.86.2"
    program = "bin/aider"
    environment: ClassVar = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "AIDER_ANALYTICS": "false",
        "AIDER_CHECK_UPDATE": "false",
        "AIDER_SHOW_MODEL_WARNINGS": "false",
        "AIDER_SHOW_RELEASE_NOTES": "false",
        "AIDER_YES_ALWAYS": "true",
        "AIDER_PRETTY": "false",
    }
    error = re.compile(
        r"litellm\.\w+Error|Retrying|token limit|edit format\.$|Empty response", re.M
    )
    override_client = "temperature"

    @classmethod
    def install_commands(cls) -> list[list[str]]:
        pip = [str(cls.folder() / "bin/pip"), "install", "-qq", "--disable-pip-version-check"]
        venv = [sys.executable, "-m", "venv", str(cls.folder())]
        return [venv, [*pip, f"aider-chat=={cls.version}"]]

    def turns(self) -> list[Turn]:
        return script.with_search_and_replace(self.file)

    def converse(self, url: str) -> None:
        options = ["--model", "openai/local-model", "--edit-format", "diff"]
        options += ["--openai-api-base", url, "--openai-api-key", "x"]
        self.run(*options, "--message", script.QUESTION)
        self.run(*options, "--restore-chat-history", "--message", script.REQUEST, self.file.name)


AGENTS: dict[str, type[Agent]] = {agent.name: agent for agent in (Cline, OpenCode, Aider)}
