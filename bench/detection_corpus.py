"""What the detection benchmark reads: labelled model outputs, and stretches of real files."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
OUTPUT_FILES = (ROOT / "tests/data/outputs.jsonl", ROOT / "bench/data/outputs.jsonl")

DOCUMENTATION = {".md", ".rst", ".txt", ".pod", ".adoc"}
DATA = {".json", ".jsonl", ".csv", ".tsv", ".xml", ".svg", ".yaml", ".yml", ".toml", ".ini", ".po"}
SOURCE = {
    *(".py", ".pyi", ".c", ".h", ".cpp", ".hpp", ".js", ".ts", ".go", ".rs", ".java", ".rb"),
    *(".pm", ".pl", ".sh", ".tcl", ".vim", ".sql", ".css", ".html", ".cmake", ".f90"),
}
STRETCH_CHARACTERS = (1000, 8000)
# Roughly a tokenizer's pieces, for text that no model wrote.
_TOKEN = re.compile(r" ?[A-Za-z]{1,7}|\s{1,8}|[!-/:-@\[-`{-~]{1,2}|.", re.DOTALL)


@dataclass(frozen=True)
class Output:
    name: str
    deltas: list[str]
    # The character where the loop starts; None in a healthy output.
    onset: int | None = None
    kind: str | None = None
    held_out: bool = False
    # Whether it is the arguments of a tool call.
    is_arguments: bool = False


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def model_outputs() -> list[Output]:
    lines = [line for path in OUTPUT_FILES for line in path.read_bytes().splitlines()]
    return [
        Output(row["id"], row["deltas"], row["onset"], row["kind"], row.get("held_out", False))
        for row in map(json.loads, lines)
    ]


def quoted_files(directories: list[Path], count: int, seed: int) -> Iterator[Output]:
    """Stretches of files, as a model would quote them. Each file gives one at most."""
    chance = random.Random(seed)
    files = defaultdict(list)
    for path in sorted({path for directory in directories for path in directory.rglob("*.*")}):
        if path.suffix in SOURCE | DATA | DOCUMENTATION:
            files[path.suffix].append(path)
    for paths in files.values():
        chance.shuffle(paths)
    # Formats take turns, or Python would be nearly all of it.
    while count and any(files.values()):
        for paths in filter(None, files.values()):
            if count and (stretch := _stretch(path := paths.pop(), chance)):
                count -= 1
                yield _quote(path, stretch, chance)


def _stretch(path: Path, chance: random.Random) -> str:
    try:
        text = path.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError):
        return ""
    if len(text) < STRETCH_CHARACTERS[0]:
        return ""
    size = chance.randint(*STRETCH_CHARACTERS)
    start = chance.randint(0, max(0, len(text) - size))
    start = text.rfind("\n", max(0, start - size), start) + 1 or start
    return text[start : start + size]


def _quote(path: Path, stretch: str, chance: random.Random) -> Output:
    form = chance.choice(("fenced", "fenced", "bare", "arguments"))
    if form == "arguments":
        text = json.dumps({"path": path.name, "content": stretch}, ensure_ascii=False)
    elif form == "fenced":
        text = f"Here is {path.name}:\n\n````{path.suffix[1:]}\n{stretch}\n````\n"
    else:
        text = stretch
    return Output(f"{path} ({form})", tokens(text), is_arguments=form == "arguments")
