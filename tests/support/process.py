"""Real processes on loopback: the proxy, the scripted upstream, and llama-server."""

import functools
import os
import pickle
import shlex
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from unittest import SkipTest

ROOT = Path(__file__).parent.parent.parent
BIN = Path(sys.executable).parent
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def open_url(url):
    return _DIRECT.open(url, timeout=30)


def get(url):
    with open_url(url) as response:
        return response.read()


def wait_until_up(process, url, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        try:
            get(url)
            return
        except OSError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


@contextmanager
def running(command, ready_url, output=None, **options):
    with open(output or os.devnull, "wb") as sink:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=subprocess.STDOUT,
            **options,
        )
    try:
        wait_until_up(process, ready_url)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def proxy(folder, config, *arguments, runner=(BIN / "twist",), **options):
    """Yields the process, with its root URL as `url`. Its output goes to `folder`/output."""
    port = free_port()
    path = folder / "config.ini"
    path.write_text(config)
    command = [*runner, "llamadyn", "--config", path, "--port", port, *arguments]
    url = f"http://127.0.0.1:{port}"
    with running(command, f"{url}/v1", folder / "output", cwd=folder, **options) as process:
        process.url = url
        yield process


@contextmanager
def scripted_upstream(folder, *script):
    """Yields the URL of a FakeUpstream in a process of its own. `script` holds Reply objects."""
    port = free_port()
    path = folder / f"script-{port}.pickle"
    path.write_bytes(pickle.dumps(script))
    url = f"http://127.0.0.1:{port}"
    with running(
        [sys.executable, "-m", "tests.support.serve", port, path], f"{url}/props", cwd=ROOT
    ):
        yield url


@functools.cache
def _real_model():
    found = subprocess.run([ROOT / "scripts/real-model"], capture_output=True, text=True)
    paths = dict(word.split("=", 1) for word in shlex.split(found.stdout))
    return paths if found.returncode == 0 else found.stderr.strip()[-300:]


@contextmanager
def llama_server(*arguments, port=None):
    """Yields the process, with its root URL as `url`. Skips the test if there is none to be had."""
    paths = _real_model()
    if isinstance(paths, str):
        raise SkipTest(f"no llama-server or model: {paths}")
    port = port or free_port()
    url = f"http://127.0.0.1:{port}"
    command = [paths["LLAMA_SERVER"], "-m", paths["LLAMA_MODEL"], "--port", port, *arguments]
    with running(command, f"{url}/health") as process:
        process.url, process.port = url, port
        yield process
