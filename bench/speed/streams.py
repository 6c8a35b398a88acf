"""Five hundred streams at once."""

from bench.speed.processes import llamadyn
from bench.speed.tables import Table, against
from bench.speed.workloads import prose_and_code, side_by_side

_STREAMS = 500
_TOKENS = 500
_RATE = 20
_MOST_MB = 150


async def measure() -> list[Table]:
    with llamadyn() as server:
        spent = await side_by_side(server, prose_and_code(_STREAMS, _TOKENS, _RATE))
        peak = server.peak_mb()
    table = Table(["Streams, all exact", "CPU per token, µs", "Peak memory, MB", "Target"])
    per_token = spent / (_STREAMS * _TOKENS) * 1e6
    table.add(_STREAMS, per_token, peak, against(f"{_MOST_MB} MB", peak < _MOST_MB))
    return [table]
