"""Which headers cross the proxy, in each direction, and whose key goes with them."""

from twisted.web.http_headers import Headers

from llamadyn.config.settings import Settings
from llamadyn.wire.dialects import Dialect
from llamadyn.wire.errors import HeaderList

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade content-length".split()
)
# X-Conversation-Id would keep llama-server generating after we hang up.
_NOT_FOR_LOCAL = _HOP_BY_HOP | frozenset(
    b"host expect accept-encoding x-conversation-id x-llamadyn-bucket".split()
)
_CREDENTIALS = frozenset(b"authorization x-api-key".split())
# A provider gets only these, since any other may be a credential of the client's.
_FOR_PROVIDER = frozenset(b"user-agent http-referer x-title anthropic-beta openai-beta".split())
_NOT_FOR_CLIENT = _HOP_BY_HOP | frozenset(b"set-cookie alt-svc strict-transport-security".split())
# Anything shorter is a placeholder such as "x", and hiding it would mangle the text.
_SHORTEST_SECRET = 6


def for_upstream(received: Headers, settings: Settings) -> Headers:
    backend = settings.backend
    withheld = _NOT_FOR_LOCAL
    if backend.api_key or settings.server.client_api_key:
        withheld |= _CREDENTIALS
    headers = Headers()
    for name, values in received.getAllRawHeaders():
        if name.lower() not in withheld if backend.is_local else name.lower() in _FOR_PROVIDER:
            headers.setRawHeaders(name, values)
    if backend.api_key:
        headers.setRawHeaders(b"Authorization", [f"Bearer {backend.api_key}"])
    return headers


def for_model_list(headers: Headers, dialect: Dialect) -> Headers:
    bearer = headers.getRawHeaders(b"Authorization")
    if dialect.models_key_header and bearer:
        headers.removeHeader(b"Authorization")
        headers.setRawHeaders(dialect.models_key_header, [bearer[0].partition(b" ")[2]])
    for name, value in dialect.models_headers:
        headers.setRawHeaders(name, [value])
    return headers


def credentials_of(sent: Headers) -> Headers:
    raw = sent.getAllRawHeaders()
    return Headers({name: values for name, values in raw if name.lower() in _CREDENTIALS})


def for_client(received: Headers, sent: Headers) -> HeaderList:
    """Our own access rules write the CORS headers."""
    secrets = _secrets(sent)
    return [
        (name, _hide(value, secrets))
        for name, values in received.getAllRawHeaders()
        if name.lower() not in _NOT_FOR_CLIENT and not name.startswith(b"Access-Control-")
        for value in values
        # Twisted's gzip support leaves an empty Content-Encoding behind.
        if value
    ]


def redact(data: bytes, sent: Headers) -> bytes:
    """Some upstreams quote the key that they refuse."""
    return _hide(data, _secrets(sent))


def _secrets(sent: Headers) -> list[bytes]:
    values = (value for name in _CREDENTIALS for value in sent.getRawHeaders(name, ()))
    secrets = (value.rpartition(b" ")[2] for value in values)
    return [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]


def _hide(data: bytes, secrets: list[bytes]) -> bytes:
    for secret in secrets:
        for spelling in (secret, secret.replace(b"/", b"\\/")):
            data = data.replace(spelling, b"[key hidden]")
    return data
