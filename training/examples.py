"""Reads the training set. In every file, a `[bucket]` line labels the lines below it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent


class Example(NamedTuple):
    text: str
    bucket: str
    language: str = ""


def read_examples() -> list[Example]:
    """Whole prompts, one a line, in a file for each language."""
    return [
        Example(line, bucket, path.stem)
        for path in sorted(HERE.glob("prompts/*.txt"))
        for line, bucket in _labelled_lines(path)
    ]


def read_cues() -> list[Example]:
    """Telling words and phrases, which the prompts alone hold too seldom to teach."""
    return [
        Example(cue, bucket)
        for line, bucket in _labelled_lines(HERE / "cues.txt")
        for cue in line.split(", ")
    ]


def _labelled_lines(path: Path) -> Iterator[tuple[str, str]]:
    bucket = ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("[") and line.endswith("]"):
            bucket = line[1:-1]
        elif line:
            yield line, bucket
