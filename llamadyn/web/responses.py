"""Whole bodies, in and out."""

from typing import Any

from twisted.web.http import Request

from llamadyn.wire.errors import APIError, HeaderList

JSON = b"application/json; charset=utf-8"


def take_body(request: Request) -> bytes:
    content: Any = request.content
    body: bytes = content.getvalue()
    content.close()
    return body


def set_headers(request: Request, headers: HeaderList) -> None:
    for name, _ in headers:
        request.responseHeaders.removeHeader(name)
    for name, value in headers:
        request.responseHeaders.addRawHeader(name, value)


def write_body(request: Request, body: bytes) -> None:
    request.responseHeaders.setRawHeaders(b"Content-Length", [b"%d" % len(body)])
    request.write(body)


def write_error(request: Request, error: APIError) -> None:
    request.setResponseCode(error.status)
    set_headers(request, error.headers)
    write_body(request, error.body)
