"""Reads the prompts: a file for each language, a prompt on each line, under its `[bucket]`."""

from pathlib import Path
from typing import NamedTuple

PROMPTS = Path(__file__).parent / "prompts"


class Example(NamedTuple):
    text: str
    bucket: str
    language: str


def read_examples() -> list[Example]:
    examples = []
    for path in sorted(PROMPTS.glob("*.txt")):
        bucket = ""
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith("[") and line.endswith("]"):
                bucket = line[1:-1]
            elif line:
                examples.append(Example(line, bucket, path.stem))
    return examples
