"""Two published rules, rebuilt. Each gives the number of deltas read when it fires, or None."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

# A unit of fewer characters is "short" to the character rule.
SHORT_UNIT = 60


def token_rule(deltas: list[str]) -> int | None:
    """Four exact copies of 16 or more tokens."""
    return _first_run(tuple(deltas), lambda period: 4 * period * -(-16 // period))


def character_rule(deltas: list[str]) -> int | None:
    """180 characters and four copies of a short unit, or 1,024 and three of a long one."""
    end = _first_run(
        "".join(deltas),
        lambda period: max(180, 4 * period) if period < SHORT_UNIT else max(1024, 3 * period),
    )
    return end and bisect_left(list(accumulate(map(len, deltas))), end) + 1


def _first_run(items: Sequence[str], span_for: Callable[[int], int]) -> int | None:
    """The length of the shortest prefix that ends in a run as long as its period asks for."""
    # Under either rule, the last items of such a run also end the copy before.
    gram = 48 if isinstance(items, tuple) else 135
    ends: dict[Sequence[str], list[int]] = defaultdict(list)
    for end in range(gram, len(items) + 1):
        earlier = ends[items[end - gram : end]]
        for period in (end - before for before in reversed(earlier)):
            start = end - span_for(period)
            if start >= 0 and items[start : end - period] == items[start + period : end]:
                return end
        earlier.append(end)
    return None
