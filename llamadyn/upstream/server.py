"""The upstream as a whole: where it is, what is known of it, and whether it is up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from hyperlink import EncodedURL
from twisted.web.http_headers import Headers
from twisted.web.iweb import IResponse

from llamadyn.config.settings import Settings
from llamadyn.upstream.call import Call, TimedOut
from llamadyn.upstream.connections import Connections
from llamadyn.upstream.headers import credentials_of, for_client, redact
from llamadyn.upstream.requests import FixedURL
from llamadyn.upstream.shared import SharedWork
from llamadyn.upstream.survey import Model, Survey, confirm_prefill, listed_models, survey
from llamadyn.wire.dialects import DIALECTS, GENERIC, Amendments, Dialect
from llamadyn.wire.errors import APIError
from llamadyn.wire.jsonio import JSONObject, dumps, loads

_PROBE_SECONDS = 5
_PROBE_BYTES = 16 << 20
_ERROR_BYTES = 1 << 20
# These say "not now" or "not you", and nothing of what the server is.
_INCONCLUSIVE = (401, 429, 502, 503, 504)
# Model names come from clients, so what is remembered under them needs a bound.
_REMEMBERED_MODELS = 256
# A server that lets our questions time out must not make every request wait for that.
_REST_SECONDS = 60

_Fact = TypeVar("_Fact")


@dataclass(frozen=True)
class Profile:
    dialect: Dialect
    model: Model


class Upstream:
    def __init__(
        self, reactor: Any, settings: Settings, report: Callable[[bool | None, str | None], None]
    ) -> None:
        """`report` hears whether the upstream is up, and its model. None is no news."""
        self._backend = backend = settings.backend
        self.report = report
        self.connections = Connections(reactor, backend.base_url, settings.server.connect_timeout)
        self._urls: dict[str, EncodedURL] = {}
        self._clock = reactor
        self._asking = SharedWork()
        self._ask_again_at = 0.0
        self._probe_seconds = min(_PROBE_SECONDS, settings.server.first_token_timeout)
        self._survey: Survey | None = None
        self._profiles: dict[str, Profile] = {}
        self._learnt: dict[str, Amendments] = {}

    def url(self, path: str) -> EncodedURL:
        return FixedURL.from_text(self._backend.base_url + path)

    def route(self, path: str) -> EncodedURL:
        """The URL of a guarded route."""
        if path not in self._urls:
            versioned = self._backend.is_local and path.startswith("/chat/")
            self._urls[path] = self.url("/v1" + path if versioned else path)
        return self._urls[path]

    @property
    def configured_dialect(self) -> Dialect:
        return DIALECTS.get(self._backend.dialect, GENERIC)

    async def profile(self, model: str, headers: Headers) -> Profile:
        """How to talk to `model`. Never fails: the request itself will meet any error."""
        may_ask = self._backend.is_local and self._clock.seconds() >= self._ask_again_at
        if model not in self._profiles and may_ask:
            await self._asking.join(model, partial(self._find_profile, model, headers))
        profile = self._profiles.get(model) or self._assumed(model)
        if learnt := self._learnt.get(model):
            return replace(profile, dialect=profile.dialect.amended(learnt))
        return profile

    def _assumed(self, model: str) -> Profile:
        dialect = self._survey.dialect if self._survey else self.configured_dialect
        return Profile(replace(dialect, continues=False, resumes_thinking=False), Model((model,)))

    async def _find_profile(self, model: str, headers: Headers) -> None:
        ask = partial(self.ask, credentials_of(headers))
        try:
            found = self._survey = self._survey or await survey(ask, self._backend.dialect)
            dialect = await confirm_prefill(ask, found.dialect, model)
        except APIError as error:
            if isinstance(error, TimedOut):
                self._ask_again_at = self._clock.seconds() + _REST_SECONDS
        else:
            _remember(self._profiles, model, Profile(dialect, found.serving(model)))

    def learn(self, model: str, amendments: Amendments) -> None:
        _remember(self._learnt, model, {**self._learnt.get(model, {}), **amendments})

    async def error_in(self, call: Call, response: IResponse, sent: Headers) -> APIError:
        """A response that is not a success, as the client is to get it."""
        call.watchdog.expect_within(self._probe_seconds, "first_token_timeout")
        try:
            body = redact(await call.read_all(_ERROR_BYTES), sent)
        except APIError as error:
            body = error.body
        if response.code == 503 and self._backend.is_local:
            self.went_down()
        else:
            self.report(True, None)
        if response.code >= 400:
            return APIError(response.code, body, for_client(response.headers, sent))
        message = (
            f"The upstream at {self._backend.base_url} answered {response.code} and no reply. "
            "Redirects are not followed: put its final address in config.ini."
        )
        return APIError.ours(502, "upstream_redirect", message)

    def went_down(self) -> None:
        """What comes back up may be another server, or another model."""
        self.report(False, None)
        self._forget()

    def _forget(self) -> None:
        if self._backend.is_local:
            self._survey = None
            self._ask_again_at = 0
            self._profiles.clear()
            self._learnt.clear()

    async def look(self, credentials: Headers) -> None:
        """Finds out whether a local server is up, and still serves what it did."""
        try:
            models = listed_models(await self.ask(credentials, "/v1/models", None))
        except APIError as error:
            if error.status in (401, 429):
                self.report(True, None)
            elif isinstance(error, TimedOut):
                self.report(False, None)
            else:
                self.went_down()
            return
        if self._survey and models and models.keys() != self._survey.models.keys():
            self._forget()
        self.report(True, next(iter(models)) if len(models) == 1 else None)

    async def ask(self, credentials: Headers, path: str, body: JSONObject | None) -> Any:
        """The JSON at `path`, or None if it has none. Raises APIError if that cannot be told."""
        # Polling through the pool would keep its idle connections open for ever.
        call = Call(self.connections, pooled=False)
        headers = credentials.copy()
        headers.setRawHeaders(b"Content-Type", [b"application/json"])
        try:
            call.watchdog.expect_within(self._probe_seconds, "first_token_timeout")
            method, data = ("GET", b"") if body is None else ("POST", dumps(body))
            response = await call.send(method, self.url(path), headers, data)
            answer = await call.read_all(_PROBE_BYTES)
        finally:
            call.close()
        if response.code in _INCONCLUSIVE or (response.code != 200 and not self._backend.is_local):
            raise APIError(response.code, redact(answer, headers))
        try:
            return loads(answer) if response.code == 200 else None
        except ValueError:
            return None


def _remember(known: dict[str, _Fact], model: str, fact: _Fact) -> None:
    if len(known) >= _REMEMBERED_MODELS:
        del known[next(iter(known))]
    known[model] = fact
