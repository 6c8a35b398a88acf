"""The half of e2e.clients that runs inside the namespace."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import Any
from urllib.error import URLError

from twisted.internet.task import react
from twisted.internet.threads import deferToThread

from e2e import checks, script
from e2e.agents import AGENTS, Agent
from e2e.model import ScriptedModel
from tests.support.process import proxy
from tests.support.upstream import FakeUpstream

# Several times what a conversation takes. A client that asks for more gets errors.
_MOST_GENERATIONS = 40
# An agent's prompt has to fit.
_CONTEXT_TOKENS = 131072


def create_project(file: Path) -> None:
    file.parent.mkdir()
    file.write_text(script.FILE_BEFORE)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Start"]):
        environment = {"HOME": str(file.parent), "PATH": os.environ["PATH"]}
        subprocess.run(["git", *command], cwd=file.parent, env=environment, check=True)


def converse(agent: Agent, config: str) -> None:
    with proxy(agent.home, config, "--no-dashboard") as process:
        agent.converse(f"{process.url}/v1")


async def drive(reactor: Any, agent: Agent, delivery: str) -> list[str]:
    create_project(agent.file)
    model = ScriptedModel(agent.turns())
    upstream = FakeUpstream(reactor, *[model.generate] * _MOST_GENERATIONS)
    upstream.context_size = _CONTEXT_TOKENS
    port = reactor.listenTCP(0, upstream.site(), interface="127.0.0.1")
    config = (
        f"[server]\nupstream_url = http://127.0.0.1:{port.getHost().port}\n"
        f"delivery = {delivery}\n[classification]\noverride_client = {agent.override_client}\n"
    )
    try:
        await deferToThread(converse, agent, config)
    except URLError:
        return [f"the proxy did not start:\n{(agent.home / 'output').read_text()}"]
    finally:
        await port.stopListening()
    requests = [json.dumps(attempt.request) + "\n" for attempt in model.attempts]
    (agent.home / "upstream.jsonl").write_text("".join(requests))
    return checks.problems(agent, model, agent.home / "retry_log_local.jsonl")


async def main(reactor: Any, *names: str) -> None:
    if os.getpid() != 1 or len(Path("/proc/net/route").read_text().splitlines()) > 1:
        sys.exit("not in a namespace of its own: run python -m e2e.clients")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    failed = False
    for name, delivery in product(names, ("auto", "hold")):
        home = Path(tempfile.mkdtemp(prefix=f"llamadyn-{name}-"))
        problems = await drive(reactor, AGENTS[name](home), delivery)
        title = f"{name} {AGENTS[name].version}, delivery = {delivery}"
        if problems:
            failed = True
            print(f"FAIL {title}; logs are in {home}", *problems, sep="\n     ", flush=True)
        else:
            print(f"ok   {title}", flush=True)
            shutil.rmtree(home, ignore_errors=True)
    sys.exit(int(failed))


if __name__ == "__main__":
    react(main, sys.argv[1:])
