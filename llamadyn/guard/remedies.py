"""How the sampling changes to answer each fault."""

import random
from dataclasses import dataclass, replace

from llamadyn.config.settings import ModelBounds, Retry
from llamadyn.guard.faults import Fault
from llamadyn.guard.plan import CAP, Kept, Plan, retry_choices
from llamadyn.wire.dialects import BUDGET, Dialect
from llamadyn.wire.jsonio import JSONObject
from llamadyn.wire.request import GuardedRequest

# What llama-server uses when none is sent.
_SERVER_TEMPERATURE = 0.8
_WARMER_BY = 0.3
# Below this, sampling mostly repeats the greedy text; above the other, it stops making sense.
_WARM_LEAST = 0.7
_WARM_MOST = 1.2

_CAP_IF_UNKNOWN = 512
_WORTHWHILE_RISE = 1.25

# DRY's default breakers blind it to loops that span lines, and an empty list is refused.
_NO_BREAKERS = ["\x01\x02"]
_SHORT_WINDOW = 64
_CONTINUATION_WINDOW = 256
# frequency_penalty runs from 0 to 2, and has about half the effect of repeat_penalty.
_FREQUENCY_SCALE = 2
_FREQUENCY_MOST = 2.0


@dataclass(frozen=True)
class Failure:
    """A bad attempt, and what the next can keep of it."""

    plan: Plan
    fault: Fault
    kept: Kept
    # The length of the whole reply, if the upstream counted it.
    tokens: int | None
    period_tokens: int
    # Whether a retry could drop its penalties when a tool call or an edit opens.
    can_switch: bool
    held_edit: bool

    @property
    def old_cap(self) -> int:
        return self.plan.cap or self.tokens or max(_CAP_IF_UNKNOWN, self.kept.tokens)


@dataclass(frozen=True)
class Remedies:
    retry: Retry
    request: GuardedRequest
    dialect: Dialect
    bounds: ModelBounds

    def plan_after(self, failure: Failure) -> Plan | None:
        """None if no retry could do better."""
        before, fault, kept = failure.plan, failure.fault, failure.kept
        plan = replace(
            before,
            kept=kept,
            causes=(*before.causes, fault),
            penalised=before.penalised and self._may_penalise(failure),
            closes_thought=self._closes_thought(failure),
        )
        changes: JSONObject | None = {}
        if plan.closes_thought:
            plan = replace(plan, penalised=False)
        elif fault.issue == "truncated":
            changes = self._higher_cap(failure)
        elif fault.issue in ("bad_syntax", "bad_tool_call"):
            changes = self._cooler(before)
        elif fault.issue == "repetition" and fault.place != "exact" and self._may_penalise(failure):
            plan = replace(plan, penalised=True)
            changes = self._penalties(failure) | self._shorter_thought(failure)
        elif fault.issue != "interrupted":
            changes = self._warmer(before) | self._shorter_thought(failure)
        if changes is None:
            return None
        if plan.penalised:
            changes |= self._windows(failure, {*before.choices, *changes})
        return replace(plan, choices={**before.choices, **retry_choices(changes)})

    def _step(self, plan: Plan) -> float:
        return float(self.retry.retry_step_exponent**plan.retries)

    def _may_penalise(self, failure: Failure) -> bool:
        if failure.can_switch:
            return failure.fault.place != "exact"
        return not (self.request.offers_tools or failure.held_edit)

    def _penalties(self, failure: Failure) -> JSONObject:
        retry, plan = self.retry, failure.plan

        def raised(name: str, start: float, by: float) -> float:
            old = plan.value(name) or self.request.number(self.dialect.fields[name]) or start
            return round(old + by * self._step(plan), 6)

        if retry.prefer_dry_over_repeat_penalty and self.dialect.accepts("dry_multiplier"):
            changes: JSONObject = {
                "dry_multiplier": raised("dry_multiplier", 0, retry.dry_multiplier_on_retry),
                "dry_base": retry.dry_base,
                "dry_allowed_length": retry.dry_allowed_length,
                "dry_sequence_breakers": _NO_BREAKERS,
            }
            if retry.repeat_penalty_with_dry > (self.request.number("repeat_penalty") or 1):
                changes["repeat_penalty"] = retry.repeat_penalty_with_dry
            return changes
        increment = retry.repeat_penalty_increment
        if self.dialect.accepts("repeat_penalty"):
            return {"repeat_penalty": raised("repeat_penalty", 1, increment)}
        if self.dialect.accepts("frequency_penalty"):
            penalty = raised("frequency_penalty", 0, increment * _FREQUENCY_SCALE)
            return {"frequency_penalty": min(penalty, _FREQUENCY_MOST)}
        return {}

    def _windows(self, failure: Failure, fields: set[str]) -> JSONObject:
        """Penalties see the prompt too, and would corrupt the names copied from it."""
        two_periods = max(_SHORT_WINDOW, 2 * failure.period_tokens)
        dry = repeat = two_periods
        if failure.kept.prefill:
            kept = max(1, failure.kept.tokens)
            dry = min(kept, max(_CONTINUATION_WINDOW, 2 * two_periods))
            repeat = min(kept, _SHORT_WINDOW if "dry_multiplier" in fields else two_periods)
        windows = {"dry_penalty_last_n": dry} if "dry_multiplier" in fields else {}
        return windows | ({"repeat_last_n": repeat} if "repeat_penalty" in fields else {})

    def _is_last_chance_to_answer(self, failure: Failure) -> bool:
        loops = [
            fault.issue == "repetition" and fault.place == "thinking"
            for fault in (*failure.plan.causes, failure.fault)
        ]
        return loops[-1] and (any(loops[:-1]) or len(loops) == self.retry.max_retries)

    def _closes_thought(self, failure: Failure) -> bool:
        kept = failure.kept
        return bool(kept.reasoning and not kept.content) and self._is_last_chance_to_answer(failure)

    def _shorter_thought(self, failure: Failure) -> JSONObject:
        """Where a thought cannot be closed by prefill, a budget closes it."""
        return {BUDGET: _SHORT_WINDOW} if self._is_last_chance_to_answer(failure) else {}

    def _higher_cap(self, failure: Failure) -> JSONObject | None:
        old = failure.old_cap
        cap = min(int(old * self.retry.max_tokens_retry_multiplier), self.retry.max_tokens_ceiling)
        writes_again = not failure.kept.prefill or failure.fault.place == "exact"
        return {CAP: cap} if cap >= (old * _WORTHWHILE_RISE if writes_again else old + 1) else None

    def _temperature(self, plan: Plan) -> float:
        sent = plan.value("temperature")
        return _SERVER_TEMPERATURE if sent is None else sent

    def _cooler(self, plan: Plan) -> JSONObject:
        floor = max(self.retry.temperature_floor, self.bounds.temperature_min or 0)
        by = self.retry.temperature_decrement_on_bad_syntax * self._step(plan)
        return {"temperature": max(floor, round(self._temperature(plan) - by, 6))}

    def _warmer(self, plan: Plan) -> JSONObject:
        old = self._temperature(plan)
        least = max(_WARM_LEAST, self.bounds.temperature_min or 0)
        most = min(self.bounds.temperature_max or _WARM_MOST, self.dialect.max_temperature)
        warmer = min(max(round(old + _WARMER_BY * self._step(plan), 6), least), most)
        return {"temperature": max(old, warmer), "seed": random.randrange(1, 2**31)}
