"""How well, how soon and how cheaply the streaming loop detector decides.

python -m bench.detection [--seed N] [--stretches N] [DIRECTORY ...]
"""

import argparse
import re
import sysconfig
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, cycle, filterfalse, islice
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median

from bench.detection_baselines import character_rule, token_rule
from bench.detection_corpus import Output, model_outputs, quoted_files, tokens
from llamadyn.guard.loops import Loop, LoopDetector
from llamadyn.guard.markup import Markup

RULES: dict[str, Callable[[Output], int | None]] = {
    "llamadyn": lambda output: watch(output).stopped_after,
    "4 copies of 16+ tokens": lambda output: token_rule(output.deltas),
    "180 x 4 or 1,024 x 3 characters": lambda output: character_rule(output.deltas),
}


@dataclass
class Watched:
    loop: Loop | None = None
    # Counted in deltas.
    stopped_after: int | None = None
    prose: int = 0
    prose_held: int = 0
    # The characters that a gate would have let through.
    released: int = 0


def watch(output: Output) -> Watched:
    """Streams an output past a detector that is told nothing of the request."""
    markup = Markup()
    is_code = (lambda offset: True) if output.is_arguments else markup.is_code
    detector = LoopDetector(is_code, lambda text: False)
    seen = Watched()
    length = 0
    for count, delta in enumerate(output.deltas, 1):
        markup.feed(delta)
        if loop := detector.feed(delta):
            seen.loop, seen.stopped_after = loop, count
            break
        length += len(delta)
        clear = length if detector.doubt_from is None else detector.doubt_from
        seen.released = max(seen.released, clear)
        if not markup.open_fence:
            seen.prose += 1
            seen.prose_held += clear < length
    return seen


def report_loops(title: str, loops: list[Output]) -> None:
    print(f"\n{title}: {len(loops)}")
    for name, rule in RULES.items():
        delays, missed = [], []
        for output in loops:
            if stopped := rule(output):
                ends = list(accumulate(map(len, output.deltas)))
                delays.append(stopped - bisect_right(ends, output.onset or 0))
            else:
                missed.append(output.name)
        print(
            f"  {name:32} stopped {len(delays)} ({len(delays) / len(loops):.1%}), "
            f"median {median(delays):.0f} tokens after onset; missed {' '.join(missed)}"
        )


def report_false_alarms(title: str, healthy: Iterable[Output]) -> None:
    alarms = dict.fromkeys(RULES, 0)
    count = 0
    print(f"\n{title}")
    for output in healthy:
        count += 1
        for name, rule in RULES.items():
            if rule(output):
                alarms[name] += 1
                if name == "llamadyn":
                    print(f"  ! {output.name}: {watch(output).loop}")
    for name, alarmed in alarms.items():
        print(f"  {name:32} {alarmed} false alarms in {count}")


def report_holding(title: str, healthy: list[Output]) -> None:
    watched = [watch(output) for output in healthy]
    prose = sum(seen.prose for seen in watched)
    free = 1 - sum(seen.prose_held for seen in watched) / prose
    print(f"  {title:44} {free:.2%} of {prose} tokens in {len(healthy)} texts")


def says_a_sentence_twice(output: Output) -> bool:
    sentences = re.findall(r"[^\s.!?][^\n.!?]{30,}[.!?]", "".join(output.deltas))
    return len(set(sentences)) < len(sentences)


def report_copies(loops: list[Output]) -> None:
    shown = [
        1 + max(0, seen.released - seen.loop.keep) / seen.loop.period
        for seen in map(watch, loops)
        if seen.loop and seen.prose > (seen.stopped_after or 0) // 2
    ]
    print(
        f"\nCopies let through, of {len(shown)} loops outside code fences: "
        f"median {median(shown):.1f}, under three in {sum(copies < 3 for copies in shown)}"
    )


def microseconds_per_token(deltas: list[str], is_code: bool, rounds: int) -> float:
    """CPU time, construction included; the best of several rounds."""
    times = []
    for _ in range(rounds):
        start = time.process_time()
        detector = LoopDetector(lambda offset: is_code, lambda text: False)
        for delta in deltas:
            loop = detector.feed(delta)
        times.append(time.process_time() - start)
        assert loop is None, loop
    return min(times) / len(deltas) * 1e6


def report_cost() -> None:
    library = Path(sysconfig.get_path("stdlib"))
    source = "".join(path.read_text() for path in sorted(library.glob("asyncio/*.py")))
    words = cycle(sorted(set(filter(str.isalpha, source.split()))))
    records = "".join(
        f'  {{"id": {n}, "name": "{next(words)}", "active": true, "tags": [0, 0, 0, 0]}},\n'
        for n in range(5000)
    )
    print("\nMicroseconds a token, in a reply of 20, 10,000 and 100,000 tokens")
    for name, text, is_code in (
        ("documentation", "".join(dict.fromkeys(topics.values())), False),
        ("Python source", source, True),
        ("near-identical JSON records", records, True),
    ):
        deltas = list(islice(cycle(tokens(text)), 100_000))
        brief = microseconds_per_token(deltas[:20], is_code, 200)
        # Ten replies of the same text in all, so that only the length differs.
        starts = range(0, len(deltas), 10_000)
        short = sum(microseconds_per_token(deltas[n : n + 10_000], is_code, 5) for n in starts) / 10
        long = microseconds_per_token(deltas, is_code, 5)
        print(f"  {name:32} {brief:.2f}  {short:.2f}  {long:.2f}  ({long / short:.2f}x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="*", type=Path, help="more files to quote")
    parser.add_argument("--stretches", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    outputs = model_outputs()
    loops = [output for output in outputs if output.onset is not None]
    healthy = [output for output in outputs if output.onset is None]
    report_loops("Loops tuned on", [output for output in loops if not output.held_out])
    report_loops("Loops held out", [output for output in loops if output.held_out])
    report_loops("All loops", loops)
    report_loops(
        "All loops that turn exact", [output for output in loops if output.kind == "exact"]
    )
    report_false_alarms("Healthy model outputs", healthy)
    report_copies(loops)
    report_cost()
    python = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")]
    directories = python + options.directories
    files = partial(quoted_files, directories, options.stretches, options.seed)
    report_false_alarms("Stretches of real files", files())
    print("\nHealthy tokens outside code fences that are never held")
    report_holding("model outputs", healthy)
    report_holding(
        "those that say no sentence twice", [*filterfalse(says_a_sentence_twice, healthy)]
    )
    documents = [text for text in files() if text.name.endswith((".md (bare)", ".rst (bare)"))]
    report_holding("Markdown and reStructuredText files", documents)


if __name__ == "__main__":
    main()
