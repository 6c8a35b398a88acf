"""The last frames of a reply, once it is settled which attempt the client gets."""

from uuid import uuid4

from llamadyn.exchange.attempt import Attempt
from llamadyn.guard.draft import Mark
from llamadyn.guard.reply import Rescue
from llamadyn.wire.chunks import make_chunk
from llamadyn.wire.jsonio import JSONObject, dumps, loads


def as_it_came(attempt: Attempt) -> list[bytes]:
    frames = [piece.frame for piece in attempt.reply.gate.held]
    if frames and (timings := attempt.tidier.final_timings):
        frames[-1] = dumps({**loads(frames[-1]), "timings": timings})
    return frames


def cut_short(attempt: Attempt, cut: Mark, identity: JSONObject) -> list[bytes]:
    finishes = (make_chunk(identity, {}, "length", choice) for choice in attempt.reply.drafts)
    return [*attempt.reply.frames_until(cut), *map(dumps, finishes)]


def with_real_calls(attempt: Attempt, rescue: Rescue, identity: JSONObject) -> list[bytes]:
    calls = [
        {
            "index": index,
            "id": f"call_{uuid4().hex[:24]}",
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }
        for index, (name, arguments) in enumerate(rescue.calls)
    ]
    return [
        *attempt.reply.frames_until(rescue.start),
        dumps(make_chunk(identity, {"tool_calls": calls})),
        dumps(make_chunk(identity, {}, "tool_calls")),
    ]


def usage_frames(attempt: Attempt, usage: JSONObject | None, identity: JSONObject) -> list[bytes]:
    if not (usage and attempt.tidier.wants_usage):
        return []
    return [dumps({**make_chunk(identity, {}), "choices": [], "usage": usage})]
