"""Why one request went as it did: its bucket, what was sent, and each attempt's evidence."""

from collections.abc import Iterator

from llamadyn.dashboard.cells import Row, Style, fit, muted, wrapped
from llamadyn.dashboard.state import Record
from llamadyn.dashboard.words import OUTCOME_STYLES, SOURCE_STYLES, value_text
from llamadyn.telemetry.events import (
    Adjustment,
    AttemptStarted,
    Choice,
    FaultFound,
    RequestFinished,
)
from llamadyn.telemetry.text import duration

_LABEL_COLUMNS = 12
_SOURCE_LABELS = {"preset": "injected", "client": "left alone", "bound": "bounded"}

_Entry = tuple[str, str, Style]


def detail_rows(record: Record, columns: int) -> list[Row]:
    return [
        [*fit([muted("" if index else label)], _LABEL_COLUMNS), *line]
        for label, text, style in _entries(record)
        for index, line in enumerate(wrapped(text, columns - _LABEL_COLUMNS, style))
    ]


def _entries(record: Record) -> Iterator[_Entry]:
    started = record.started
    yield "bucket", f"{started.bucket}: {started.reason}", Style.PLAIN
    for index, step in enumerate(record.steps):
        if isinstance(step, FaultFound):
            yield from _fault(step)
        elif index == 0:
            yield from _sampling(step)
        else:
            how = "continued from the last good token" if step.continues else "sent again"
            yield f"attempt {step.attempt + 1}", how, Style.PLAIN
    if record.finished:
        yield from _ending(record.finished)
    yield "model", record.finished.model if record.finished else started.model, Style.PLAIN
    yield "prompt", started.excerpt, Style.PLAIN


def _sampling(attempt: AttemptStarted) -> Iterator[_Entry]:
    for source, label in _SOURCE_LABELS.items():
        choices = [_choice(each) for each in attempt.sampling if each.source == source]
        yield label, ", ".join(choices), SOURCE_STYLES[source]


def _choice(choice: Choice) -> str:
    text = f"{choice.name}={value_text(choice.value)}"
    if choice.beaten is None:
        return text
    winner = "the client's value" if choice.source == "client" else "the model's bound"
    return f"{text} ({winner} beat the preset's {value_text(choice.beaten)})"


def _fault(fault: FaultFound) -> Iterator[_Entry]:
    yield f"attempt {fault.attempt + 1}", f"{fault.issue}: {fault.detail}", Style.WARN
    changes = [_change(each) for each in fault.adjustments if each.param]
    yield "  changed", ", ".join(changes), Style.PLAIN


def _change(change: Adjustment) -> str:
    if change.old_value is None:
        return f"{change.param}={value_text(change.new_value)}"
    return f"{change.param} {value_text(change.old_value)} → {value_text(change.new_value)}"


def _ending(finished: RequestFinished) -> Iterator[_Entry]:
    outcome = f"{finished.outcome} in {duration(finished.latency_ms)}"
    if finished.error:
        outcome += f": {finished.error}"
    yield "outcome", outcome, OUTCOME_STYLES[finished.outcome]
    counts = {
        "prompt": finished.prompt_tokens,
        "completion": finished.completion_tokens,
        "generated in all": finished.tokens_spent if finished.retries else None,
        "saved": finished.tokens_saved or None,
    }
    known = [f"{count} {name}" for name, count in counts.items() if count is not None]
    yield "tokens", ", ".join(known), Style.PLAIN
