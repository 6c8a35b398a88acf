"""How long each kind of unit may repeat. `python -m bench.detection` tests these numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Patience:
    # Pairs of (copies, bytes). A run is a loop once it has reached both numbers of any pair.
    limits: tuple[tuple[float, int], ...]
    # The share of that length after which the run is held back.
    doubt_share: float
    # What is left of the limits after a loop. Data keeps them all: the kept text may hold some.
    wary_share: float = 1.0

    def stop_after(self, period: int, wary: bool) -> int:
        span = min(max(copies * period, size) for copies, size in self.limits)
        return int(max(span * self.wary_share, FEWEST_COPIES * period) if wary else span)


# A client may have seen two copies, and a retry starts with those.
FEWEST_COPIES = 3

# A song may end on its chorus four times over; nobody says a long paragraph three times.
PROSE = Patience(((5, 400), (4, 900), (3, 1500)), doubt_share=0, wary_share=0.6)
# Tests and fixtures repeat a line a dozen times, and a block a few times.
CODE = Patience(((24, 600), (12, 1000), (6, 1500), (3.5, 3000)), doubt_share=0.2, wary_share=0.6)
# Dividers, table rules and padding are as wide as a very wide screen.
LINE = Patience(((16, 600),), doubt_share=0.3)
# Drawings, game boards and blank forms.
DRAWING = Patience(((72, 500), (3.5, 20000)), doubt_share=0.3)
# An array of 1,024 zeros, or a grid of 100 rows.
VALUES = Patience(((130, 6000), (3.5, 36000)), doubt_share=0.5)

# The same item under one list number after another.
LIST_ITEMS = Patience(((12, 500), (5, 1500)), doubt_share=0, wary_share=0.6)
# A sentence with one number that changes: the days of a month are fine.
COUNTING_PROSE = Patience(((40, 1200), (12, 4000)), doubt_share=0, wary_share=0.6)
# Dozens of branches, tests or records that differ only in their numbers; a byte has 256 values.
NUMBERED_CODE = Patience(((300, 10000), (100, 24000), (12, 48000)), doubt_share=0.5)
# Rows of measurements all look alike.
NUMBERS = Patience(((12, 48000),), doubt_share=0.75)
