"""Makes each upstream chunk what the client would have had with no proxy and no retry."""

from llamadyn.exchange.client import Client
from llamadyn.guard.plan import Plan
from llamadyn.wire.body import read_chunk
from llamadyn.wire.chunks import (
    REASONING_FIELDS,
    Delta,
    deltas_in,
    identity_of,
    member,
    objects,
    read_delta,
)
from llamadyn.wire.dialects import Dialect
from llamadyn.wire.echo import Echo
from llamadyn.wire.jsonio import JSONObject, dumps
from llamadyn.wire.plain import PlainShape
from llamadyn.wire.request import GuardedRequest
from llamadyn.wire.usage import count, with_kept_tokens


class Tidier:
    """Takes out what only we asked for, after noting what it says."""

    def __init__(
        self,
        request: GuardedRequest,
        client: Client,
        plan: Plan,
        dialect: Dialect,
        first_prompt_tokens: int | None,
    ) -> None:
        self._client = client
        self._kept = kept = plan.kept
        self._first_prompt_tokens = first_prompt_tokens
        self._is_later = bool(plan.causes)
        self._has_begun = bool(client.frames_sent or kept.prefill)
        self._echo = Echo(kept.prefill) if kept.prefill else None
        self._shape: PlainShape | None = None
        self._thought_is_over = plan.closes_thought or bool(kept.prefill and kept.content)
        self._wants_progress = request.live and bool(request.get("return_progress"))
        self._wants_timings = bool(request.get("timings_per_token"))
        self.wants_usage = request.wants_usage or dialect.sends_usage_unasked
        # As the upstream gave it, and for the whole reply.
        self.own_usage: JSONObject | None = None
        self.usage: JSONObject | None = None
        self.prompt_tokens: int | None = None
        self.prompt_progress: float | None = None
        self.live_tokens: int | None = None
        # From a usage chunk that the client did not ask for. It would have had them otherwise.
        self.final_timings: JSONObject | None = None

    def tidy(self, frame: bytes) -> tuple[bytes, list[Delta]] | None:
        """The frame to pass on, and what it adds. None: there is nothing to pass on."""
        if (shape := self._shape) and (text := shape.text_in(frame)):
            return frame, [shape.delta(text)]
        chunk = read_chunk(frame)
        choices = objects(chunk.get("choices"))
        changed = self._is_later
        if changed:
            self._join_up(chunk, choices)
        elif not self._client.identity.get("id"):
            self._client.identity = identity_of(chunk)
        deltas = [read_delta(choice) for choice in choices]

        if "prompt_progress" in chunk and not any(delta.is_token for delta in deltas):
            self._note_progress(chunk["prompt_progress"], frame)
            return None
        if "usage" in chunk:
            changed |= self._take_usage(chunk)
            if not (choices or self.wants_usage or self.own_usage is None):
                self.final_timings = chunk.get("timings")
                return None
        if "timings" in chunk and deltas and not deltas[0].finish_reason:
            self.live_tokens = count(chunk["timings"], "predicted_n")
            if not self._wants_timings:
                del chunk["timings"]
                changed = True
        if self._thought_is_over:
            # The guard still watches it, but no reasoning may follow content.
            for delta in deltas_in(chunk):
                for field in REASONING_FIELDS:
                    delta.pop(field, None)
        if self._has_begun and choices and not any(d.is_token or d.finish_reason for d in deltas):
            return None
        if changed:
            return dumps(chunk), deltas
        self._shape = None if "timings" in chunk else PlainShape.of(frame, chunk)
        return frame, deltas

    def _join_up(self, chunk: JSONObject, choices: list[JSONObject]) -> None:
        identity = self._client.identity = self._client.identity or identity_of(chunk)
        chunk.update({name: identity[name] for name in ("id", "created") if name in identity})
        for choice in choices:
            delta = choice["delta"] = member(choice, "delta", dict) or {}
            if self._has_begun:
                delta.pop("role", None)
            if self._echo:
                self._echo.strip(delta, finishes=bool(choice.get("finish_reason")))

    def _note_progress(self, progress: JSONObject, frame: bytes) -> None:
        self.prompt_tokens = total = count(progress, "total")
        if total:
            self.prompt_progress = min(1.0, (count(progress, "processed") or 0) / total)
        if self._wants_progress and not self._is_later:
            self._client.send([frame])

    def _take_usage(self, chunk: JSONObject) -> bool:
        """Returns whether `chunk` has changed."""
        if usage := member(chunk, "usage", dict):
            self.own_usage = self.usage = usage
            self.prompt_tokens = count(usage, "prompt_tokens") or self.prompt_tokens
            if self._kept.prefill:
                whole = with_kept_tokens(usage, self._kept.tokens, self._first_prompt_tokens)
                self.usage = chunk["usage"] = whole
        if not self.wants_usage:
            del chunk["usage"]
        return not self.wants_usage
