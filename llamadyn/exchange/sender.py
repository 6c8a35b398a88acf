"""Gets a request accepted: fields of ours that the upstream refuses are dropped or renamed."""

from collections.abc import Callable

from twisted.logger import Logger
from twisted.web.http_headers import Headers
from twisted.web.iweb import IResponse

from llamadyn.config.settings import Settings
from llamadyn.guard.plan import CAP, Plan
from llamadyn.telemetry.events import Choice
from llamadyn.upstream.call import Call, Unreachable
from llamadyn.upstream.headers import redact
from llamadyn.upstream.rejections import amendments_for, rescued, worth_remembering
from llamadyn.upstream.server import Upstream
from llamadyn.wire.dialects import Amendments, Dialect
from llamadyn.wire.errors import APIError
from llamadyn.wire.jsonio import JSONObject
from llamadyn.wire.request import GuardedRequest


class Sender:
    _log = Logger()

    def __init__(
        self,
        upstream: Upstream,
        settings: Settings,
        request: GuardedRequest,
        headers: Headers,
        dialect: Dialect,
        on_rescue: Callable[[str, str], None],
    ) -> None:
        self._upstream = upstream
        self._settings = settings
        self._request = request
        self.headers = headers
        cap_name = request.cap_field or request.cap_name
        self.dialect = dialect.amended({CAP: cap_name} if cap_name else {})
        self._on_rescue = on_rescue
        self._added: JSONObject = {}
        self._amended: Amendments = {}
        self._lessons: Amendments = {}
        self._rescues: set[str] = set()

    def as_sent(self, plan: Plan) -> dict[str, Choice]:
        """The sampling in force, under the upstream's names."""
        names = self.dialect.fields
        return {
            names.get(field, field): choice
            for field, choice in plan.in_force().items()
            if field in names or choice.source == "client"
        }

    async def send(self, plan: Plan, watched: bool) -> tuple[Call, IResponse]:
        """An open call with a 200. Raises APIError otherwise."""
        while True:
            ours = {k: c.value for k, c in plan.in_force().items() if c.source != "client"}
            self._added = ours | self._request.transport_fields(self.dialect, watched)
            body = self._request.body(self.dialect.translate(self._added), plan.kept.prefill)
            try:
                return await self._post(body)
            except APIError as error:
                if not (self.amend(error) or self._rescue(error)):
                    raise

    def amend(self, error: APIError) -> bool:
        """Returns whether `error` refuses a field of ours, which is then not sent again."""
        amendments = amendments_for(error, self._added, self.dialect, self._amended)
        if amendments:
            self._log.info("The upstream refused {fields}", fields=", ".join(amendments))
            self.dialect = self.dialect.amended(amendments)
            self._amended = {**self._amended, **amendments}
            earlier = {k: name for k, name in self._lessons.items() if k not in amendments}
            self._lessons = {**earlier, **worth_remembering(amendments, error)}
        return bool(amendments)

    def worked(self) -> None:
        if self._lessons:
            self._upstream.learn(self._request.model, self._lessons)

    def _rescue(self, error: APIError) -> bool:
        rescue = rescued(error, self._request, self._settings.detection.check_tool_calls)
        if rescue is None or rescue[0] in self._rescues:
            return False
        issue, body = rescue
        self._rescues.add(issue)
        self._request = type(self._request)(body)
        self._on_rescue(issue, f"the upstream refused the conversation: {error.message}")
        return True

    async def _post(self, body: bytes) -> tuple[Call, IResponse]:
        upstream = self._upstream
        call = Call(upstream.connections)
        try:
            call.watchdog.expect_within(
                self._settings.server.first_token_timeout, "first_token_timeout"
            )
            url = upstream.route(self._request.path)
            response = await call.send("POST", url, self.headers, body)
            if response.code != 200:
                raise await upstream.error_in(call, response, self.headers)
        except BaseException as error:
            call.close()
            if isinstance(error, Unreachable):
                upstream.went_down()
                raise Unreachable(error.status, redact(error.body, self.headers)) from None
            raise
        upstream.report(True, None)
        return call, response
