"""The activity panel: what each request in flight is doing, and how fast."""

from llamadyn.dashboard.cells import (
    Panel,
    Row,
    Style,
    bar,
    beside,
    fit,
    joined,
    muted,
    span,
    sparkline,
    width_of,
)
from llamadyn.dashboard.state import Record, State

# A large model on a CPU still makes about a token a second.
_SILENCE_SECONDS = 5
# Over less time than this, a first burst of tokens reads as thousands a second.
_SHORTEST_RATE_SECONDS = 0.2
_PROGRESS_BAR = 24
# The longest ordinary line, with its retry note. The graph takes what is left, if that is enough.
_LINE_COLUMNS = 112
_NARROWEST_GRAPH = 20


def rows_wanted(state: State, columns: int) -> int:
    return len(_in_flight(state, columns, fold=True)) + 1


def activity_panel(state: State, panel: Panel) -> list[Row]:
    rates = list(state.rates)
    graph_columns = panel.columns - _LINE_COLUMNS
    has_graph = bool(rates) and graph_columns >= _NARROWEST_GRAPH
    columns = _LINE_COLUMNS if has_graph else panel.columns

    room = panel.rows - 1
    lines = _in_flight(state, columns, fold=True)
    if len(lines) > room:
        lines = _in_flight(state, columns, fold=False)
    if len(lines) > room:
        lines[room - 1 :] = [[muted(f"+{len(lines) - room + 1} more in flight")]]
    body = [*lines, *[[]] * (room - len(lines)), _totals(state, columns)]

    note: Row = []
    if has_graph:
        graph = sparkline(rates, graph_columns, panel.rows)
        body = beside([fit(row, columns) for row in body], graph)
        note = [muted(f"peak {max(rates[-graph_columns:]):.0f} tok/s")]
    elif rates:
        shown = min(len(rates), panel.width // 3)
        note = [*sparkline(rates, shown, 1)[0], muted(f" peak {max(rates[-shown:]):.0f} tok/s")]
    return panel.draw("activity", body, note)


def _in_flight(state: State, columns: int, fold: bool) -> list[Row]:
    if state.disconnected:
        return [[span(f"{state.disconnected}; reconnecting", Style.BAD)]]
    rows = []
    for record in state.running.values():
        rows += _lines(state, record, columns, fold)
    return rows or [[muted("idle")]]


def _lines(state: State, record: Record, columns: int, fold: bool) -> list[Row]:
    """One row, or two if that is allowed and one is too narrow."""
    which = span(f" ({record.started.bucket}, attempt {record.attempts})")
    if not record.progress:
        return [[muted("in flight"), which]]
    progress = record.progress[-1]
    elapsed = [span(f"{progress.elapsed:.1f}s elapsed")]
    fault = record.fault
    notes = [[span(f"after {fault.issue}", Style.WARN)]] if fault else []

    if progress.generating_for is None:
        head = joined([[span("processing prompt", Style.ACCENT), which], elapsed])
        if progress.prompt_progress is not None:
            spare = columns - width_of(head) - len(" ·  100%")
            gauge = bar(progress.prompt_progress, max(4, min(_PROGRESS_BAR, spare)), Style.ACCENT)
            notes.insert(0, [*gauge, span(f" {progress.prompt_progress:.0%}")])
        tail = []
    else:
        about, est = ("~", " (est)") if progress.tokens is None else ("", "")
        tokens = state.tokens(progress)
        rate = tokens / max(progress.generating_for, _SHORTEST_RATE_SECONDS)
        speed = [span(f"{about}{rate:.1f} tok/s{est}", Style.STRONG)]
        style = Style.GOOD
        if (silence := progress.elapsed - record.last_token_at) >= _SILENCE_SECONDS:
            style = Style.BAD
            notes.insert(0, [span(f"no token for {silence:.0f}s", style)])
        head = [span("generating", style), which, span(f"... {about}{tokens:.0f} tokens{est}")]
        tail = [elapsed, speed]

    if width_of(whole := joined([head, *tail, *notes])) <= columns:
        return [whole]
    if fold and (tail or notes):
        return [head, [span("  "), *joined([*tail, *notes])]]
    return [whole]


def _totals(state: State, columns: int) -> Row:
    last: Row = []
    if state.totals.last_usage:
        prompt, completion = state.totals.last_usage
        usage = f"{prompt} prompt + {completion} completion = {prompt + completion} tokens"
        last = [muted("last request: "), span(usage)]
    saved = [span(f"{state.totals.tokens_saved:,} tokens saved", Style.GOOD)]
    if not state.totals.tokens_saved or width_of(last) + width_of(saved) >= columns:
        return last
    return joined([last, saved]) if last else saved
