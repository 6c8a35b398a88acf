"""The retry chain: attempt, verdict, remedy, next attempt."""

from dataclasses import replace

from llamadyn.config.settings import Settings
from llamadyn.exchange.attempt import Attempt, Context
from llamadyn.exchange.journal import Journal
from llamadyn.exchange.recovery import failure_of, keepable
from llamadyn.guard.draft import Mark
from llamadyn.guard.faults import Fault
from llamadyn.guard.plan import CAP, Kept, Plan
from llamadyn.guard.remedies import Failure, Remedies
from llamadyn.telemetry.hub import Hub
from llamadyn.upstream.call import Unreachable
from llamadyn.upstream.server import Upstream
from llamadyn.wire.dialects import Dialect
from llamadyn.wire.errors import APIError
from llamadyn.wire.jsonio import JSONObject


class Chain:
    def __init__(
        self,
        settings: Settings,
        upstream: Upstream,
        hub: Hub,
        context: Context,
        remedies: Remedies,
        journal: Journal,
    ) -> None:
        self._settings = settings
        self._upstream = upstream
        self._hub = hub
        self._context = context
        self._remedies = remedies
        self._journal = journal

    async def run(self, first: Plan) -> Attempt:
        """The attempt to deliver. Cancelling closes the upstream's socket and retries nothing."""
        sender = self._context.sender
        bad: list[Attempt] = []
        plan: Plan | None = first
        while plan is not None:
            attempt = Attempt(self._context, plan)
            self._journal.attempt_started(attempt, sender.as_sent(plan))
            try:
                await attempt.run(self._hub.watched)
            except APIError as error:
                if not bad:
                    raise
                self._journal.gave_up(Fault(plan.causes[-1].issue, _retry_failed(error), None))
                break
            if attempt.error is None:
                sender.worked()
            elif not attempt.new_deltas and sender.amend(attempt.error):
                # OpenRouter may refuse a field under a 200.
                continue
            match attempt.verdict:
                case Fault() as fault:
                    plan = await self._retry(attempt, fault, first.kept)
                case Mark() as keep:
                    plan = await self._lift_penalties(attempt, keep, first.kept)
                case _:
                    return attempt
            bad.append(attempt)
        return self._best_of(bad)

    def _best_of(self, bad: list[Attempt]) -> Attempt:
        """An attempt is ruled out once the client has seen part of a later one."""
        sent = self._context.client.frames_sent
        return max(
            (attempt for attempt in reversed(bad) if attempt.frames_sent == sent),
            key=lambda attempt: attempt.verdict.worth if isinstance(attempt.verdict, Fault) else 0,
        )

    async def _continuing_dialect(self, attempt: Attempt) -> Dialect:
        """A server that broke off may have been restarted, as one that does not continue."""
        sender, rules = self._context.sender, self._context.rules
        if isinstance(attempt.error, Unreachable):
            self._upstream.went_down()
        continues = rules.policy.continues
        if continues:
            profile = await self._upstream.profile(rules.request.model, sender.headers)
            continues = profile.dialect.continues
        return replace(sender.dialect, continues=continues)

    async def _retry(self, attempt: Attempt, fault: Fault, start: Kept) -> Plan | None:
        before = attempt.plan
        if fault.cut and before.cap and not attempt.reply.finished:
            self._journal.saved(before.cap - before.kept.tokens - attempt.new_tokens)
        issues = [cause.issue for cause in before.causes]
        allowed = (
            len(issues) < self._settings.retry.max_retries
            and attempt.may_be_retried
            and not (fault.issue == "stuck" and "stuck" in issues)
        )
        if allowed:
            failure = failure_of(attempt, fault, await self._continuing_dialect(attempt), start)
            if failure and self._is_in_time(failure.kept) and (plan := self._remedy(failure)):
                return plan
        self._journal.gave_up(fault)
        return None

    def _is_in_time(self, kept: Kept) -> bool:
        return bool(kept.prefill) or self._journal.elapsed <= self._settings.server.retry_deadline

    def _remedy(self, failure: Failure) -> Plan | None:
        sender, fault = self._context.sender, failure.fault
        plan = replace(self._remedies, dialect=sender.dialect).plan_after(failure)
        if plan is None:
            return None
        old = self._values(replace(failure.plan, penalised=True))
        if fault.issue == "truncated":
            old.setdefault(sender.dialect.fields.get(CAP, CAP), failure.old_cap)
            kept = f", of which {plan.kept.tokens} are kept" if plan.kept.tokens else ""
            fault = replace(fault, detail=f"{fault.detail}; the cap is now {plan.cap}{kept}")
        new = self._values(plan)
        own = {name: value for name in new if (value := self._context.rules.request.number(name))}
        self._journal.retrying(fault, own | old, new)
        self._journal.saved(plan.kept.tokens)
        return plan

    def _values(self, plan: Plan) -> JSONObject:
        return {name: choice.value for name, choice in self._context.sender.as_sent(plan).items()}

    async def _lift_penalties(self, attempt: Attempt, keep: Mark, start: Kept) -> Plan | None:
        """This is no retry. If the reply cannot go on, it ends here as a cut loop does."""
        plan = attempt.plan
        attempt.verdict = Fault("repetition", plan.causes[-1].detail, keep, cut=keep)
        kept = keepable(attempt, keep, await self._continuing_dialect(attempt), start, plan.cap)
        return plan.without_penalties(kept) if kept else None


def _retry_failed(error: APIError) -> str:
    return f"the retry failed with {error.status}: {error.message}"
