"""Draws the README's picture from the real program: python -m scripts.screenshot

It runs `twist llamadyn --demo` on a pseudo-terminal, selects a request that looped, and
writes the screen as SVG.
"""

import argparse
import re
from itertools import groupby
from pathlib import Path
from xml.sax.saxutils import escape

from tests.support.process import BIN, ROOT
from tests.support.terminal import Terminal

CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 19, 14
BACKGROUND = "#14171c"
# By pyte's names, in which yellow is brown.
PALETTE = {
    "default": "#dde1e6",
    "red": "#f47067",
    "green": "#7fd48b",
    "brown": "#e8c264",
    "magenta": "#d69cf5",
    "cyan": "#5cc9e6",
}
# Lines and blocks are drawn as shapes, as terminals do: in most fonts they would not join up.
LINES = {
    "│": "m4.5 0v19",
    "╭": "m9 9.5q-4.5 0 -4.5 4.5v5",
    "╮": "m0 9.5q4.5 0 4.5 4.5v5",
    "╰": "m9 9.5q-4.5 0 -4.5 -4.5v-5",
    "╯": "m0 9.5q4.5 0 4.5 -4.5v-5",
}
BLOCKS = "▁▂▃▄▅▆▇█"


def run_shapes(text, x, y, cells, colour, bold):
    width = cells * CELL_WIDTH
    if text[0] == "─":
        return f'<path d="M{x} {y + CELL_HEIGHT / 2}h{width}" stroke="{colour}"/>'
    if text[0] in LINES:
        path = "".join(f"M{x + cell * CELL_WIDTH} {y}{LINES[text[0]]}" for cell in range(cells))
        return f'<path d="{path}" stroke="{colour}" fill="none"/>'
    if text[0] in BLOCKS:
        height = CELL_HEIGHT * (BLOCKS.index(text[0]) + 1) / len(BLOCKS)
        return rectangle(x, y + CELL_HEIGHT - height, width, height, colour)
    places = " ".join(str(x + cell * CELL_WIDTH) for cell in range(len(text)))
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{places}" y="{y + 14}" fill="{colour}"{weight}>{escape(text)}</text>'


def rectangle(x, y, width, height, colour):
    box = f'x="{x}" y="{y}" width="{width}" height="{height}"'
    return f'<rect {box} fill="{colour}" shape-rendering="crispEdges"/>'


def look(cell):
    """Neighbouring cells with the same look are drawn together."""
    alone = cell.data in (*LINES, *BLOCKS, "─", " ", "")
    return cell.fg, cell.bold, cell.reverse, cell.data if alone else None


def svg(screen):
    width = screen.columns * CELL_WIDTH + 2 * MARGIN
    height = screen.lines * CELL_HEIGHT + 2 * MARGIN
    behind, shapes = [], []
    for line in range(screen.lines):
        x, y = MARGIN, MARGIN + line * CELL_HEIGHT
        cells = (screen.buffer[line][column] for column in range(screen.columns))
        for (name, bold, reverse, _), group in groupby(cells, look):
            run = [cell.data for cell in group]
            colour = PALETTE.get(name, f"#{name}")
            if reverse:
                behind.append(rectangle(x, y, len(run) * CELL_WIDTH, CELL_HEIGHT, colour))
                colour = BACKGROUND
            if text := "".join(run).strip():
                shapes.append(run_shapes(text, x, y, len(run), colour, bold))
            x += len(run) * CELL_WIDTH
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width}" height="{height}" font-size="15" '
            'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">',
            "<title>The llamadyn dashboard</title>",
            f'<rect width="{width}" height="{height}" rx="10" fill="{BACKGROUND}"/>',
            *behind,
            *shapes,
            "</svg>\n",
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=ROOT / "docs/dashboard.svg")
    output = parser.parse_args().output
    command = [BIN / "twist", "llamadyn", "--demo"]
    with Terminal(command, 124, 42, {"TZ": "UTC"}) as terminal:
        terminal.wait_for(r"(?s)(\d\d:\d\d:\d\d .*){5}", seconds=120)
        while not re.search(r"attempt 1 +repetition: ", terminal.text):
            terminal.press("j")
            terminal.wait_until(lambda before=terminal.text: terminal.text != before)
        terminal.wait_for(r"generating .* ~?\d\d+ tokens")
        output.write_text(svg(terminal.screen), "utf-8")


if __name__ == "__main__":
    main()
