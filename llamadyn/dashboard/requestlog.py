"""The request log: one row for each guarded request, newest first."""

import time
from functools import lru_cache
from typing import NamedTuple

from llamadyn.dashboard.cells import Panel, Row, Span, Style, fit, muted, span
from llamadyn.dashboard.state import Record, State
from llamadyn.dashboard.words import OUTCOME_STYLES
from llamadyn.telemetry.text import duration


class _Column(NamedTuple):
    title: str
    width: int
    # Shown only where the panel has this many columns.
    needs: int = 0
    right: bool = False


_COLUMNS = (
    _Column("time", 8, needs=72),
    _Column("bucket", 16),
    _Column("attempts", 8, right=True),
    _Column("issue", 13),
    _Column("outcome", 10),
    _Column("latency", 7, right=True),
    _Column("tokens", 6, needs=104, right=True),
)
_NARROWEST_PROMPT = 8
# With fewer rows than this, the column titles give theirs to a request.
_ROWS_FOR_TITLES = 4


def visible_rows(panel: Panel) -> int:
    return panel.rows - (panel.rows >= _ROWS_FOR_TITLES)


def log_panel(
    state: State, panel: Panel, shown: list[Record], selected: Record | None, note: Row
) -> list[Row]:
    if not shown:
        hint = [muted("none yet: point your client at "), span(state.instance.listen_url)]
        return panel.draw("requests", [hint], note)
    body = []
    if panel.rows >= _ROWS_FOR_TITLES:
        body.append(_row([muted(each.title) for each in _COLUMNS], muted("prompt"), panel.columns))
    for record in shown:
        row = (_finished_row if record.finished else _record_row)(record, panel.columns)
        if record is selected:
            row = [span("".join(each.text for each in fit(row, panel.columns)), Style.SELECTED)]
        body.append(row)
    return panel.draw("requests", body, note)


def _record_row(record: Record, columns: int) -> Row:
    started, finished, fault = record.started, record.finished, record.fault
    issue = (finished and finished.issue) or (fault and fault.issue)
    cells = [
        muted(time.strftime("%H:%M:%S", time.localtime(started.time))),
        span(started.bucket),
        span(str(record.attempts), Style.WARN if record.attempts > 1 else Style.PLAIN),
        span(issue, Style.WARN) if issue else muted("-"),
    ]
    if finished:
        tokens = finished.completion_tokens
        cells += [
            span(finished.outcome, OUTCOME_STYLES[finished.outcome]),
            span(duration(finished.latency_ms)),
            muted("-") if tokens is None else span(str(tokens)),
        ]
    else:
        cells += [span("running", Style.STRONG), span(""), span("")]
    return _row(cells, muted(started.excerpt), columns)


# A finished request's row never changes, and these rows are most of a large screen.
_finished_row = lru_cache(maxsize=256)(_record_row)


def _row(cells: list[Span], prompt: Span, columns: int) -> Row:
    row: Row = []
    gap = span("  " if columns >= _COLUMNS[-1].needs else " ")
    room = columns
    for column, cell in zip(_COLUMNS, cells, strict=True):
        if columns >= column.needs:
            indent = span(" " * (column.width - cell.width) * column.right)
            row += [gap, *fit([indent, cell], column.width)]
            room -= column.width + gap.width
    if room >= _NARROWEST_PROMPT:
        row += [gap, *fit([prompt], room)]
    return row[1:]
