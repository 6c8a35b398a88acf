"""The upstream as a whole: where it is, what is known of it, and whether it is up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hyperlink import EncodedURL
from twisted.internet.defer import DeferredLock
from twisted.web.http_headers import Headers
from twisted.web.iweb import IResponse

from llamadyn.config.settings import Settings
from llamadyn.upstream.call import Call
from llamadyn.upstream.connections import Connections
from llamadyn.upstream.headers import credentials_of, for_client, redact
from llamadyn.upstream.requests import FixedURL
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
        self._asking = DeferredLock()
        self._failed_probes = 0
        self._probe_seconds = min(_PROBE_SECONDS, settings.server.first_token_timeout)
        self._survey: Survey | None = None
        self._profiles: dict[str, Profile] = {}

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
        if model in self._profiles:
            return self._profiles[model]
        failed_before = self._failed_probes
        async with self._asking:
            # If the request ahead of us could not find out, neither can we.
            if model not in self._profiles and self._failed_probes == failed_before:
                try:
                    self._remember(model, await self._find_profile(model, credentials_of(headers)))
                except APIError:
                    self._failed_probes += 1
        return self._profiles.get(model) or self._assumed(model)

    def _assumed(self, model: str) -> Profile:
        dialect = self._survey.dialect if self._survey else self.configured_dialect
        return Profile(replace(dialect, continues=False, resumes_thinking=False), Model((model,)))

    async def _find_profile(self, model: str, credentials: Headers) -> Profile:
        if not self._backend.is_local:
            return self._assumed(model)
        ask = partial(self.ask, credentials)
        found = self._survey = self._survey or await survey(ask, self._backend.dialect)
        return Profile(await confirm_prefill(ask, found.dialect, model), found.serving(model))

    def _remember(self, model: str, profile: Profile) -> None:
        if len(self._profiles) >= _REMEMBERED_MODELS:
            del self._profiles[next(iter(self._profiles))]
        self._profiles[model] = profile

    def learn(self, model: str, amendments: Amendments) -> None:
        if amendments and (profile := self._profiles.get(model)):
            self._profiles[model] = replace(profile, dialect=profile.dialect.amended(amendments))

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
            self._profiles.clear()

    async def look(self, credentials: Headers) -> None:
        """Finds out whether a local server is up, and still serves what it did."""
        try:
            models = listed_models(await self.ask(credentials, "/v1/models", None))
        except APIError as error:
            if error.status in (401, 429):
                self.report(True, None)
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
