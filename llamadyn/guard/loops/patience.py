"""How long each kind of unit may repeat. `python -m bench.detection` tests these numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Patience:
    # Pairs of (copies, length). A run is a loop once it has reached both numbers of any pair.
    limits: tuple[tuple[float, int], ...]
    # The share of that after which the run is held back.
    doubt_share: float
    # What is left of the limits after a loop. Data keeps them all: the kept text may hold some.
    wary_share: float = 1.0
    # Lengths count characters, or else bytes, which give dense scripts their due.
    in_characters: bool = False

    def copies(self, unit: str, size: int, wary: bool) -> float:
        """How many copies of a unit of `size` bytes make a loop."""
        each = len(unit) if self.in_characters else size
        copies = min(max(copies, length / each) for copies, length in self.limits)
        return max(copies * self.wary_share, FEWEST_COPIES) if wary else copies


# A client may have seen two copies, and a retry starts with those.
FEWEST_COPIES = 3

# A song may end on three choruses, four short ones, or on a line sung eight times.
PROSE = Patience(((9, 280), (4.2, 360), (3.1, 720)), doubt_share=0, wary_share=0.6)
# Real files reach 8 copies of a line (420 bytes) and 3 of a block (2,900 bytes). Debug lines and
# placeholders, which a model writes more freely, get room for a dozen, or 16 short ones.
CODE = Patience(((17, 440), (12.5, 540), (5.5, 900), (3.4, 1500)), doubt_share=0, wary_share=0.6)
# A time, a port or a formula, many times on one line: unlike a zero, it fills no array.
COMPOUND = Patience(((24, 320),), doubt_share=0)
# The same on lines of their own, which a column of a schedule may be.
COMPOUND_ROWS = Patience(((66, 400), (24, 700), (8, 1500)), doubt_share=0.1)
# Dividers and table rules as wide as any screen, and the blank lines that templates leave.
DIVIDER = Patience(((66, 420), (3.4, 20000)), doubt_share=0.3, in_characters=True)
# A formatter pads each cell of a table to the widest: real files reach 640 characters.
PADDING = Patience(((1, 2000),), doubt_share=0.3)
# Rows of a table with nothing in them: a board has 19 at most, and a form a page of them.
BLANK_ROWS = Patience(((24, 640),), doubt_share=0.1)
# Game boards and drawings of 64 rows, or of as many empty HTML cells.
DRAWING = Patience(((66, 160), (3.4, 20000)), doubt_share=0.1, in_characters=True)
# A map of tiles, all of them "grass".
LABELS = Patience(((130, 1200), (34, 3000)), doubt_share=0.1)
# An array of 1,024 zeros, a grid of 128 rows, or the base64 of a blank image.
VALUES = Patience(((130, 6400), (3.4, 36000)), doubt_share=0.5, in_characters=True)

# The same item under one list number after another.
LIST_ITEMS = Patience(((8, 420), (5, 1200)), doubt_share=0, wary_share=0.6)
# A sentence with one number that changes: the days of a month are fine.
COUNTING_PROSE = Patience(((40, 1200), (12, 4000)), doubt_share=0, wary_share=0.6)
# Dozens of branches, tests or records that differ only in their numbers; a byte has 256 values.
NUMBERED_CODE = Patience(((300, 10000), (100, 24000), (12, 48000)), doubt_share=0.5)
# Numbers alone, as in a lookup table.
NUMBERS = Patience(((12, 48000),), doubt_share=0.75)
