"""One call to the upstream, from its first byte to its verdict."""

from dataclasses import dataclass

from twisted.internet.interfaces import IReactorTime

from llamadyn.config.settings import Server
from llamadyn.exchange.client import Client
from llamadyn.exchange.sender import Sender
from llamadyn.exchange.tidier import Tidier
from llamadyn.guard.draft import Mark
from llamadyn.guard.faults import Fault
from llamadyn.guard.plan import Plan
from llamadyn.guard.reply import GuardedReply, Rescue, Rules
from llamadyn.upstream.call import Call, TimedOut, Unreachable
from llamadyn.upstream.headers import for_client, redact
from llamadyn.wire.body import BodyReader, BrokenReply
from llamadyn.wire.errors import APIError
from llamadyn.wire.usage import count

# After the finish reason only the usage is due, and it is not worth a long wait.
_USAGE_SECONDS = 3


@dataclass
class Context:
    """What the attempts at one request share."""

    clock: IReactorTime
    server: Server
    client: Client
    sender: Sender
    rules: Rules
    context_size: int | None
    prompt_tokens: int | None = None


class Attempt:
    def __init__(self, context: Context, plan: Plan) -> None:
        self._context = context
        self.plan = plan
        self.reply = GuardedReply(context.rules, plan)
        self.tidier = Tidier(
            context.rules.request,
            context.client,
            plan,
            context.sender.dialect,
            context.prompt_tokens,
        )
        self.started_at = context.clock.seconds()
        self.first_token_at: float | None = None
        # A mark says where to go on without penalties. None: the reply is good.
        self.verdict: Fault | Rescue | Mark | None = None
        # What broke the reply off.
        self.error: APIError | None = None
        # How many frames the client had when this attempt ended.
        self.frames_sent = 0
        self._call: Call

    async def run(self, watched: bool) -> None:
        """Raises APIError if the upstream does not answer with a 200."""
        context, reply = self._context, self.reply
        self._call, response = await context.sender.send(self.plan, watched)
        headers = context.sender.headers
        body = BodyReader(context.rules.request, self._take)
        try:
            context.client.upstream_answered(
                for_client(response.headers, headers), self._call.pause
            )
            if not await self._call.read(body.feed):
                body.end()
        except APIError as error:
            self.error = type(error)(error.status, redact(error.body, headers))
        finally:
            self._call.close(linger=reply.finished)
        if not self.plan.kept.prefill:
            context.prompt_tokens = self.tidier.prompt_tokens or context.prompt_tokens
        self.frames_sent = context.client.frames_sent
        self.verdict = self.verdict or self._judge()

    def _take(self, frame: bytes) -> bool:
        watchdog = self._call.watchdog
        tidied = self.tidier.tidy(frame)
        if tidied is None:
            if b"prompt_progress" in frame:
                watchdog.feed()
            return False
        frame, deltas = tidied
        reply = self.reply
        before = reply.end.deltas
        found = reply.add(frame, deltas)
        self.verdict = self.verdict or found
        if reply.end.deltas > before:
            watchdog.feed()
            if self.first_token_at is None:
                self.first_token_at = self._context.clock.seconds()
                watchdog.expect_within(self._context.server.stall_timeout, "stall_timeout")
        if reply.draft.finish_reason and deltas and self._has_all_choices():
            watchdog.expect_within(_USAGE_SECONDS, "stall_timeout")
        return self.verdict is not None

    def _has_all_choices(self) -> bool:
        return self.reply.finished and len(self.reply.drafts) >= self._context.rules.request.choices

    def _judge(self) -> Fault | Rescue | Mark | None:
        if self._has_all_choices() or (self.reply.finished and self.error is None):
            self.error = None
            return self.reply.judge(self._context_is_full())
        message = "The upstream's reply ended with no finish reason."
        self.error = self.error or BrokenReply.ours(502, "upstream_interrupted", message)
        return self.reply.interrupted(self.error.message)

    def _context_is_full(self) -> bool:
        """It ends a reply with `length` just as a cap does, but a higher cap would not help."""
        usage, size = self.tidier.own_usage, self._context.context_size
        if usage is None or self.reply.draft.finish_reason != "length":
            return False
        new = count(usage, "completion_tokens")
        if usage.get("context_full") or new is None:
            return new is not None
        if size and (count(usage, "prompt_tokens") or 0) + new >= size - 1:
            return True
        # Gemini counts its hidden thinking against the cap, but only in the total.
        hidden = (count(usage, "total_tokens") or 0) - (count(usage, "prompt_tokens") or 0)
        return self.plan.kept.tokens + max(new, hidden) < (self.plan.cap or 0)

    @property
    def may_be_retried(self) -> bool:
        """A refusal, a limit of ours and a wait that was long enough would only come again."""
        if isinstance(self.error, TimedOut):
            return self.first_token_at is not None
        broke = isinstance(self.error, BrokenReply | Unreachable)
        return self.error is None or (broke and self.error.status >= 500)

    @property
    def new_deltas(self) -> int:
        return self.reply.end.deltas - self.plan.kept.end.deltas

    @property
    def counted_tokens(self) -> int | None:
        return count(self.tidier.own_usage, "completion_tokens")

    @property
    def new_tokens(self) -> int:
        return self.counted_tokens or self.new_deltas

    def tokens_at(self, mark: Mark) -> int:
        """Exact at the end of a counted reply, and in proportion to the deltas elsewhere."""
        kept = self.plan.kept
        if mark.deltas <= kept.end.deltas:
            return kept.tokens * mark.deltas // max(1, kept.end.deltas)
        return kept.tokens + self.new_tokens * (mark.deltas - kept.end.deltas) // self.new_deltas
