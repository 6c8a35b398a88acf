"""What the next attempt can keep of a bad one, given what the client has already seen."""

from llamadyn.exchange.attempt import Attempt
from llamadyn.guard.draft import Mark
from llamadyn.guard.faults import Fault
from llamadyn.guard.plan import Kept
from llamadyn.guard.remedies import Failure
from llamadyn.wire.dialects import Dialect

# With less of the cap left than this, a continuation could not even end a sentence.
_LEAST_ROOM = 8


def keepable(
    attempt: Attempt, keep: Mark | None, dialect: Dialect, start: Kept, cap: int | None
) -> Kept | None:
    """`start` is the empty reply, and stands for a resend. None: neither is possible."""
    shown = attempt.reply.gate.shown
    resend = start if shown.within(Mark(content=start.end.content, opaque=0)) else None
    if not dialect.continues or shown.opaque or (keep is None and resend):
        return resend
    kept = attempt.reply.kept_until(keep or shown, attempt.tokens_at)
    has_content = kept.end.content > start.end.content
    has_thought = dialect.resumes_thinking and kept.reasoning.strip()
    has_room = cap is None or cap - kept.tokens >= _LEAST_ROOM
    return kept if (has_content or has_thought) and has_room else resend


def failure_of(attempt: Attempt, fault: Fault, dialect: Dialect, start: Kept) -> Failure | None:
    """None if the client has seen too much for any retry to help."""
    plan, reply = attempt.plan, attempt.reply
    if fault.issue == "bad_syntax" and fault.keep and not reply.gate.shown.within(fault.keep):
        return None
    cap = None if fault.issue == "truncated" else plan.cap
    kept = keepable(attempt, fault.keep, dialect, start, cap)
    if kept is None:
        return None
    tokens = plan.kept.tokens + attempt.new_tokens
    characters = reply.end.reasoning + reply.end.content + reply.end.opaque
    return Failure(
        plan,
        fault,
        kept,
        tokens=tokens if attempt.counted_tokens else None,
        period_tokens=fault.period * tokens // max(1, characters),
        can_switch=dialect.continues and (dialect.resumes_thinking or fault.place != "thinking"),
        held_edit=reply.held_edit,
    )
