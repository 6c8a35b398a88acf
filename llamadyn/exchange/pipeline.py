"""A guarded request from start to end: classify, sample, run the chain, deliver, record."""

from itertools import count

from twisted.internet.defer import CancelledError
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger
from twisted.web.http_headers import Headers

from llamadyn.config.settings import Settings
from llamadyn.exchange import ending
from llamadyn.exchange.attempt import Attempt, Context
from llamadyn.exchange.chain import Chain
from llamadyn.exchange.client import Client
from llamadyn.exchange.journal import Journal
from llamadyn.exchange.progress import ProgressTicker
from llamadyn.exchange.sender import Sender
from llamadyn.guard.faults import BEFORE_CALLS, Fault
from llamadyn.guard.gate import Policy
from llamadyn.guard.plan import Kept, Plan
from llamadyn.guard.remedies import Remedies
from llamadyn.guard.reply import Rescue, Rules
from llamadyn.sampling.buckets import Buckets, human_words
from llamadyn.sampling.presets import FirstSampling, bounds_for
from llamadyn.telemetry.events import Outcome
from llamadyn.telemetry.hub import Hub
from llamadyn.upstream.server import Upstream
from llamadyn.wire.errors import APIError
from llamadyn.wire.request import GuardedRequest
from llamadyn.wire.usage import usage_of


class Pipeline:
    _log = Logger()

    def __init__(
        self, clock: IReactorTime, settings: Settings, upstream: Upstream, hub: Hub
    ) -> None:
        self._clock = clock
        self._settings = settings
        self._upstream = upstream
        self._hub = hub
        self._buckets = Buckets(settings)
        self._ticker = ProgressTicker(clock, hub)
        self._numbers = count(1)

    async def answer(
        self, request: GuardedRequest, headers: Headers, client: Client, named_bucket: str | None
    ) -> None:
        """Raises APIError for the client to get. `headers` are those for the upstream."""
        words = human_words(request)
        verdict = self._buckets.choose(words, named_bucket)
        client.classified(verdict.bucket)
        journal = Journal(self._clock, self._hub, self._ticker, next(self._numbers), verdict)
        journal.started(words, self._settings.backend.model or request.model)
        try:
            await self._answer(request, headers, client, verdict.bucket, journal)
        except CancelledError:
            journal.finished("cancelled")
            raise
        except Exception as error:
            journal.finished(
                "error", error=error.message if isinstance(error, APIError) else repr(error)
            )
            raise

    async def _answer(
        self,
        request: GuardedRequest,
        headers: Headers,
        client: Client,
        bucket: str,
        journal: Journal,
    ) -> None:
        settings, upstream = self._settings, self._upstream
        if settings.backend.model:
            request.use_model(settings.backend.model)
        profile = await upstream.profile(request.model, headers)
        dialect = profile.dialect
        journal.serves(profile.model.names[0])
        upstream.report(None, journal.model)
        bounds = bounds_for(settings.models, profile.model.names)
        can_continue = dialect.continues and request.can_continue
        policy = Policy.of(settings.backend.delivery, request.live, can_continue)
        context = Context(
            self._clock,
            settings.server,
            client,
            Sender(upstream, settings, request, headers, dialect, journal.rescued),
            Rules(request, settings.detection, policy, client.send, self._report_crash),
            profile.model.context_size,
        )
        remedies = Remedies(settings.retry, request, dialect, bounds)
        first = Plan(
            FirstSampling(settings, request, dialect, bounds).choices(bucket),
            Kept.nothing(request.prefill if dialect.continues else ""),
        )
        attempt = await Chain(settings, upstream, self._hub, context, remedies, journal).run(first)
        _deliver(attempt, context, journal)

    def _report_crash(self) -> None:
        self._log.failure("A detector failed, so this reply goes on unchecked")


def _deliver(attempt: Attempt, context: Context, journal: Journal) -> None:
    client, verdict, usage = context.client, attempt.verdict, attempt.tidier.usage
    if attempt.error is not None:
        if client.frames_sent and attempt.reply.gate.shown.content:
            client.send(attempt.reply.frames_until(BEFORE_CALLS))
        raise attempt.error
    if isinstance(verdict, Rescue):
        names = ", ".join(name for name, _ in verdict.calls)
        journal.rescued("bad_tool_call", f"a call to {names} was left as text")
        frames = ending.with_real_calls(attempt, verdict, client.identity)
        frames += ending.usage_frames(attempt, usage, client.identity)
    elif isinstance(verdict, Fault) and verdict.cut:
        tokens = attempt.tokens_at(attempt.reply.gate.boundary(verdict.cut))
        whole = usage_of(context.prompt_tokens, tokens) if context.prompt_tokens else None
        frames = ending.cut_short(attempt, verdict.cut, client.identity)
        frames += ending.usage_frames(attempt, whole, client.identity)
    else:
        frames = ending.as_it_came(attempt)
    client.finish(frames, context.sender.dialect)
    outcome: Outcome = "repaired" if journal.intervened else "clean"
    journal.finished("unresolved" if isinstance(verdict, Fault) else outcome, usage)
