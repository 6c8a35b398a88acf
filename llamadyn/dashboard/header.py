"""The top of the screen: where the proxy listens, and what stands behind it."""

from llamadyn.dashboard.cells import Row, Style, fit, joined, muted, span, spread, width_of
from llamadyn.dashboard.state import State


def header_rows(state: State, width: int) -> list[Row]:
    """One row if it all fits, else two."""
    instance = state.instance
    proxy = [span(" llamadyn ", Style.BRAND), span(f" {instance.listen_url}", Style.STRONG)]
    names = [[span(instance.backend, Style.ACCENT)]]
    if instance.replay:
        names.append([span("demo replay", Style.WARN)])
    # Where the config names no model for a provider, each client does.
    asked_for = (record.started.model for record in reversed(state.records.values()))
    if model := instance.model or next(asked_for, ""):
        names.append([span(model)])
    status = _status(state)
    brief = joined(names)
    full = joined([*names, [muted(instance.upstream_url)]]) if instance.upstream_url else brief
    for upstream in (full, brief):
        row = [*proxy, muted(" → "), *upstream]
        if width_of(row) + width_of(status) < width:
            return [spread(row, status, width)]
    upstream = full if width_of(full) < width else brief
    return [spread(proxy, status, width), fit([span(" "), *upstream], width)]


def _status(state: State) -> Row:
    if state.disconnected:
        return [span("○ disconnected ", Style.BAD)]
    if state.instance.reachable is None:
        return [muted("○ upstream not tried ")]
    if state.instance.reachable:
        return [span("● upstream reachable ", Style.GOOD)]
    return [span("○ upstream unreachable ", Style.BAD)]
