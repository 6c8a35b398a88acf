"""What watching costs: python -m bench.dashboard

The CPU time of the real program on a pseudo-terminal, with and without its dashboard, idle and
while a reply streams; then the hub's and the metrics' time per request.
"""

import argparse
import json
import tempfile
import time
import timeit
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil

from llamadyn.telemetry.events import AttemptStarted
from llamadyn.telemetry.hub import HISTORY_REQUESTS, Hub
from llamadyn.telemetry.metrics import Metrics
from tests.support import process
from tests.support.events import INSTANCE, finished, started
from tests.support.replies import says
from tests.support.terminal import Terminal

TOKENS_A_SECOND = 50
SIZES = [(80, 24), (120, 36), (240, 67)]


def ask(port):
    body = {"messages": [{"role": "user", "content": "Fix it."}], "stream": True}
    url = f"http://127.0.0.1:{port}/v1/chat/completions"
    process.get(urllib.request.Request(url, json.dumps(body).encode()))


def share_of_a_core(terminal, done):
    program = psutil.Process(terminal.process.pid)
    before, start = sum(program.cpu_times()[:2]), time.monotonic()
    while not done():
        terminal.read(0.2)
    return (sum(program.cpu_times()[:2]) - before) / (time.monotonic() - start)


def measure(folder, seconds, size, mode):
    """With a full request log, which is the most that the dashboard ever draws."""
    words = [f" w{n * n:x}" for n in range(seconds * TOKENS_A_SECOND)]
    script = [says("Done.")] * HISTORY_REQUESTS + [says(words, pace=1 / TOKENS_A_SECOND)]
    port, config = process.free_port(), folder / "config.ini"
    with ExitStack() as stack:
        upstream = stack.enter_context(process.scripted_upstream(folder, *script))
        config.write_text(f"[server]\nlisten_port = {port}\nupstream_url = {upstream}\n")
        health = f"http://127.0.0.1:{port}/llamadyn/health"
        command = [process.BIN / "twist", "llamadyn", "--config", config]
        if mode == "llamadyn top":
            stack.enter_context(process.running(command, health))
            command = [process.BIN / "llamadyn", "top", "--config", config]
        elif mode == "no dashboard":
            command.append("--no-dashboard")
        terminal = stack.enter_context(Terminal(command, *size))
        process.wait_until_up(terminal.process, health)
        for _ in range(HISTORY_REQUESTS):
            ask(port)
            terminal.read(0)
        settled = time.monotonic() + 2
        terminal.wait_until(lambda: time.monotonic() > settled)

        idle = share_of_a_core(terminal, lambda: time.monotonic() > settled + seconds)
        reply = stack.enter_context(ThreadPoolExecutor()).submit(ask, port)
        streaming = share_of_a_core(terminal, reply.done)
        reply.result()
        megabytes = psutil.Process(terminal.process.pid).memory_info().rss / 2**20
    print(f"{mode:13} {size[0]:3}x{size[1]} {idle:7.2%} {streaming:10.2%} {megabytes:6.0f} MB")


def microseconds_a_request(with_metrics):
    hub = Hub(INSTANCE)
    if with_metrics:
        Metrics(hub)
    events = [started(), AttemptStarted(1, 0, ()), finished(prompt_tokens=9, completion_tokens=9)]
    timer = timeit.Timer(lambda: [hub.publish(each) for each in events], timer=time.process_time)
    return min(timer.repeat(5, 20_000)) / 20_000 * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="of each measurement")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"{'share of a core':20} {'idle':>7} {'streaming':>10} {'memory':>9}")
        measure(folder, seconds, SIZES[1], "no dashboard")
        for size in SIZES:
            measure(folder, seconds, size, "dashboard")
        measure(folder, seconds, SIZES[1], "llamadyn top")
        hub = microseconds_a_request(with_metrics=False)
        print(
            f"hub: {hub:.1f} µs a request; metrics: {microseconds_a_request(True) - hub:.1f} more"
        )


if __name__ == "__main__":
    main()
