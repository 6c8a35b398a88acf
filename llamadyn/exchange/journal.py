"""Tells the hub what happens to one request."""

from collections.abc import Mapping

from msgspec.structs import replace
from twisted.internet.interfaces import IReactorTime

from llamadyn.exchange.attempt import Attempt
from llamadyn.exchange.progress import ProgressTicker
from llamadyn.guard.faults import Fault
from llamadyn.sampling.classifier import Verdict
from llamadyn.telemetry import events
from llamadyn.telemetry.events import Adjustment, Choice, Outcome
from llamadyn.telemetry.hub import Hub
from llamadyn.wire.jsonio import JSONObject
from llamadyn.wire.request import CAP_FIELDS
from llamadyn.wire.usage import count

# Events are kept and sent on, so text from outside is cut to what a person would read.
_LONGEST_TEXT = 300
# What the upstream goes by when the field is not sent.
_UNSENT = {
    "dry_multiplier": 0,
    "frequency_penalty": 0,
    "repeat_penalty": 1,
    "repetition_penalty": 1,
}


class Journal:
    def __init__(
        self, clock: IReactorTime, hub: Hub, ticker: ProgressTicker, number: int, bucket: Verdict
    ) -> None:
        self._clock = clock
        self._hub = hub
        self._ticker = ticker
        self._number = number
        self._bucket = bucket
        self._started_at = clock.seconds()
        self._attempts: list[Attempt] = []
        self._adjustments: list[Adjustment] = []
        self._issue: str | None = None
        self._retries = 0
        self._saved: int | None = None
        self.model = ""

    @property
    def elapsed(self) -> float:
        return self._clock.seconds() - self._started_at

    @property
    def intervened(self) -> bool:
        return self._issue is not None

    def started(self, words: str, model: str) -> None:
        self.serves(model)
        bucket, reason = self._bucket.bucket, self._bucket.reason
        self._hub.publish(
            events.RequestStarted(
                self._number, self._started_at, bucket, reason, words[:_LONGEST_TEXT], self.model
            )
        )
        self._ticker.follow(self._number, self._progress)

    def serves(self, model: str) -> None:
        self.model = model[:_LONGEST_TEXT]

    def attempt_started(self, attempt: Attempt, sampling: Mapping[str, Choice]) -> None:
        self._attempts.append(attempt)
        self._retries = attempt.plan.retries
        choices = tuple(
            replace(choice, name=name, value=_shortened(choice.value))
            for name, choice in sampling.items()
        )
        continues = attempt.plan.kept.prefill is not None
        self._hub.publish(events.AttemptStarted(self._number, self._retries, choices, continues))

    def _progress(self) -> events.Progress:
        if not self._attempts:
            return events.Progress(self._number, 0, self.elapsed)
        attempt, now = self._attempts[-1], self._clock.seconds()
        return events.Progress(
            self._number,
            self._retries,
            now - attempt.started_at,
            None if attempt.first_token_at is None else now - attempt.first_token_at,
            attempt.new_deltas,
            attempt.tidier.live_tokens,
            attempt.tidier.prompt_progress,
        )

    def saved(self, tokens: int) -> None:
        if tokens > 0:
            self._saved = (self._saved or 0) + tokens

    def rescued(self, issue: str, detail: str) -> None:
        self._found(issue, detail, [(None, None, None)])

    def gave_up(self, fault: Fault) -> None:
        self._found(fault.issue, fault.detail, [])

    def retrying(self, fault: Fault, old: JSONObject, new: JSONObject) -> None:
        """`old` and `new` are the values in force, by the upstream's names."""
        changes: list[tuple[str | None, object, object]] = [
            (name, old.get(name, _UNSENT.get(name)), value)
            for name, value in new.items()
            # A cap that only leaves out the kept tokens is no remedy.
            if (fault.issue == "truncated" if name in CAP_FIELDS else value != old.get(name))
        ]
        self._found(fault.issue, fault.detail, changes or [(None, None, None)])

    def _found(
        self, issue: str, detail: str, changes: list[tuple[str | None, object, object]]
    ) -> None:
        self._issue, detail = issue, detail[:_LONGEST_TEXT]
        adjustments = tuple(Adjustment(self._retries, issue, *change, detail) for change in changes)
        self._adjustments += adjustments
        self._hub.publish(
            events.FaultFound(self._number, self._retries, issue, detail, adjustments)
        )

    def finished(
        self, outcome: Outcome, usage: JSONObject | None = None, error: str | None = None
    ) -> None:
        self._ticker.drop(self._number)
        # Attempts refer back to us, and a cycle would keep whole replies until a full collection.
        attempts, self._attempts = self._attempts, []
        self._hub.publish(
            events.RequestFinished(
                self._number,
                self._clock.seconds(),
                self._bucket.bucket,
                self.model,
                outcome,
                round(self.elapsed * 1000),
                self._retries,
                self._issue,
                tuple(self._adjustments),
                error and error[:_LONGEST_TEXT],
                count(usage, "prompt_tokens"),
                count(usage, "completion_tokens"),
                sum(attempt.new_tokens for attempt in attempts),
                self._saved,
            )
        )


def _shortened(value: object) -> object:
    return value if isinstance(value, int | float) or len(str(value)) < 80 else f"{value!s:.80}…"
