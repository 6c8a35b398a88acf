"""llamadyn beside a direct connection, nginx, the Portkey gateway and LiteLLM."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from bench.speed.contestants import CONTESTANTS, VERSIONS
from bench.speed.orders import Order
from bench.speed.processes import Server
from bench.speed.tables import Table, against, note
from bench.speed.workloads import in_turn, not_streamed, prose_and_code, side_by_side

_ROUNDS = 5
# Node's compiler needs a few hundred requests to reach its speed.
_WARM_UP_ROUNDS = 2
_PEERS = ("portkey", "litellm")
_TITLES = {"direct": "Direct", "portkey": "Portkey", "litellm": "LiteLLM"}


def _per_request(count: int, body: Callable[[Order], bytes]) -> Callable:
    async def measure(server: Server) -> float:
        spent, _ = await in_turn(server, prose_and_code(count, 20, 0), body)
        return spent / count * 1e3

    return measure


async def _per_token(server: Server) -> float:
    return await side_by_side(server, prose_and_code(8, 500, 200)) / (8 * 500) * 1e6


async def _first_token(server: Server) -> float:
    _, responses = await in_turn(server, [Order("prose", 3, 200) for _ in range(30)], Order.chat)
    return median(response.first_token_seconds for response in responses) * 1e3


async def _memory(server: Server) -> float:
    return server.memory_mb()


def _with_history(order: Order) -> bytes:
    return order.chat(turns=order.history(100))


class Row(NamedTuple):
    title: str
    measure: Callable[[Server], Awaitable[float]]
    # A share of the better peer's figure.
    target: float


_ROWS = (
    Row("CPU per small request, ms", _per_request(150, Order.chat), 0.5),
    Row("The same, not streamed, ms", _per_request(100, not_streamed), 0.5),
    Row("CPU per request with a 100-turn history, ms", _per_request(40, _with_history), 0.5),
    Row("CPU per token, 8 streams at 200 tok/s, µs", _per_token, 0.8),
    Row("Time to first token, ms", _first_token, 0.2),
    Row("Memory, MB", _memory, 0.5),
)


async def measure(names: list[str]) -> Table:
    samples = defaultdict(list)
    with ExitStack() as stack:
        servers = {name: stack.enter_context(CONTESTANTS[name]()) for name in names}
        # Contestants take turns, so that a busy moment falls on all of them alike.
        for number in range(1, _WARM_UP_ROUNDS + _ROUNDS + 1):
            note(f"round {number} of {_WARM_UP_ROUNDS + _ROUNDS}")
            for row in _ROWS:
                for name, server in servers.items():
                    samples[row, name].append(await row.measure(server))

    titles = (f"{_TITLES.get(name, name)} {VERSIONS.get(name, '')}".strip() for name in names)
    table = Table(["", *titles, "Ratio to the better peer", "Target"])
    for row in _ROWS:
        figures = {name: median(samples[row, name][_WARM_UP_ROUNDS:]) for name in names}
        peers = [figures[name] for name in _PEERS if name in figures]
        verdict = ["", f"{row.target}x"]
        if peers and "llamadyn" in figures:
            ratio = figures["llamadyn"] / min(peers)
            verdict = [f"{ratio:.2f}x", against(f"{row.target}x", ratio <= row.target)]
        table.add(row.title, *(value or "" for value in figures.values()), *verdict)
    return table
