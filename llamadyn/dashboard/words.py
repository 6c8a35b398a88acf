"""How values and outcomes are worded and coloured, the same in every panel."""

import json
from typing import Any

from llamadyn.dashboard.cells import Row, Style, span
from llamadyn.telemetry.events import Choice, Outcome

OUTCOME_STYLES: dict[Outcome, Style] = {
    "clean": Style.GOOD,
    "repaired": Style.ACCENT,
    "unresolved": Style.WARN,
    "error": Style.BAD,
    "cancelled": Style.MUTED,
}

SOURCE_STYLES = {
    "preset": Style.ACCENT,
    "client": Style.CLIENT,
    "bound": Style.GOOD,
    "retry": Style.WARN,
}


def value_text(value: Any) -> str:
    if value is None:
        return "unset"
    return f"{value:.4g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def source_text(choice: Choice, terse: bool) -> Row:
    """Who chose a value, and the preset's value if that lost."""
    source = span(choice.source, SOURCE_STYLES[choice.source])
    if choice.beaten is None:
        return [source]
    beaten = value_text(choice.beaten)
    return [source, span(f" ≠{beaten}" if terse else f" (preset {beaten})", Style.MUTED)]
