"""Results as Markdown."""

import sys
from dataclasses import dataclass, field

_MISSED = "**missed**"


@dataclass
class Table:
    heading: list[str]
    rows: list[list[object]] = field(default_factory=list)

    def add(self, *cells: object) -> None:
        self.rows.append(list(cells))

    def __str__(self) -> str:
        lines = [self.heading, ["---"] * len(self.heading), *self.rows]
        return "".join(f"| {' | '.join(map(figure, line))} |\n" for line in lines)


def figure(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def against(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else _MISSED}"


def show(*tables: Table) -> bool:
    """Whether every target was met."""
    print(*tables, sep="\n", flush=True)
    return not any(_MISSED in str(table) for table in tables)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
