"""The half of e2e.clients that runs inside the namespace."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from e2e import checks, script
from e2e.agents import AGENTS, Agent
from e2e.model import ScriptedModel
from e2e.upstream import serving

# Nothing else listens in this namespace.
_PORT = 9090
_SECONDS_TO_START = 30


@contextmanager
def proxy(config: Path) -> Iterator[None]:
    twist = Path(sys.executable).with_name("twist")
    command = [twist, "llamadyn", "--no-dashboard", "--config", config, "--port", str(_PORT)]
    output = config.with_name("twist.log")
    with output.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + _SECONDS_TO_START
            while not _is_listening():
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"the proxy did not start:\n{output.read_text()}")
                time.sleep(0.1)
            yield
        finally:
            process.terminate()


def _is_listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", _PORT)) == 0


def create_project(file: Path) -> None:
    file.parent.mkdir()
    file.write_text(script.FILE_BEFORE)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Start"]):
        environment = {"HOME": str(file.parent), "PATH": os.environ["PATH"]}
        subprocess.run(["git", *command], cwd=file.parent, env=environment, check=True)


def drive(kind: type[Agent], delivery: str, home: Path) -> list[str]:
    agent = kind(home, f"http://127.0.0.1:{_PORT}/v1")
    create_project(agent.file)
    model = ScriptedModel(agent.turns())
    config = home / "config.ini"
    with serving(model) as upstream_url:
        config.write_text(
            f"[server]\nupstream_url = {upstream_url}\ndelivery = {delivery}\n"
            f"[classification]\noverride_client = {agent.override_client}\n"
        )
        with proxy(config):
            agent.converse()
    requests = [json.dumps(attempt.request) + "\n" for attempt in model.attempts]
    (home / "upstream.jsonl").write_text("".join(requests))
    return checks.problems(agent, model, home / "retry_log_local.jsonl")


def main(names: list[str]) -> int:
    if os.getpid() != 1 or len(Path("/proc/net/route").read_text().splitlines()) > 1:
        sys.exit("not in a namespace of its own: run python -m e2e.clients")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    failed = False
    for name, delivery in product(names, ("auto", "hold")):
        home = Path(tempfile.mkdtemp(prefix=f"llamadyn-{name}-"))
        problems = drive(AGENTS[name], delivery, home)
        title = f"{name} {AGENTS[name].version}, delivery = {delivery}"
        if problems:
            failed = True
            print(f"FAIL {title}; logs are in {home}", *problems, sep="\n     ", flush=True)
        else:
            print(f"ok   {title}", flush=True)
            shutil.rmtree(home, ignore_errors=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
