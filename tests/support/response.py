"""What a client received, read independently of the product's own parsers."""

import json
from http.client import HTTPResponse, IncompleteRead
from io import BytesIO
from types import SimpleNamespace

from twisted.internet.protocol import Protocol


class Response(Protocol):
    """The client's end of a connection. It can be read at any point of the response."""

    def __init__(self):
        self.raw = b""
        self.method = "POST"

    def dataReceived(self, data):
        self.raw += data

    def leave(self):
        self.transport.loseConnection()

    def _parsed(self):
        socket = SimpleNamespace(makefile=lambda mode: BytesIO(self.raw))
        parsed = HTTPResponse(socket, method=self.method)
        parsed.begin()
        return parsed

    @property
    def status(self):
        return self._parsed().status if self.raw else None

    @property
    def headers(self):
        return self._parsed().headers

    def _read(self):
        try:
            return self._parsed().read(), True
        except IncompleteRead as cut:
            return cut.partial, False

    @property
    def body(self):
        return self._read()[0] if self.raw else b""

    @property
    def complete(self):
        return bool(self.raw) and self._read()[1]

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def events(self):
        return [event.removeprefix(b"data: ") for event in self.body.split(b"\n\n") if event]

    @property
    def chunks(self):
        """A whole reply counts as one chunk, with its message as the delta."""
        if self.raw and "json" in self.headers["Content-Type"]:
            whole = self.json
            choices = [{**each, "delta": each["message"]} for each in whole.get("choices", ())]
            return [{**whole, "choices": choices}]
        return [json.loads(event) for event in self.events if event != b"[DONE]"]

    def _choices(self, index=0):
        every = (choice for chunk in self.chunks for choice in chunk.get("choices", ()))
        return [choice for choice in every if choice["index"] == index]

    def joined(self, field, index=0):
        return "".join(choice["delta"].get(field) or "" for choice in self._choices(index))

    @property
    def text(self):
        return self.joined("content")

    @property
    def reasoning(self):
        return self.joined("reasoning_content")

    @property
    def calls(self):
        calls = []
        for choice in self._choices():
            for piece in choice["delta"].get("tool_calls") or ():
                function = piece.get("function", {})
                if function.get("name"):
                    calls.append((function["name"], ""))
                calls[-1] = (calls[-1][0], calls[-1][1] + function.get("arguments", ""))
        return calls

    @property
    def finishes(self):
        return [choice["finish_reason"] for choice in self._choices() if choice["finish_reason"]]

    @property
    def usage(self):
        return next((each["usage"] for each in reversed(self.chunks) if each.get("usage")), None)

    @property
    def error(self):
        return self.chunks[-1].get("error", {}).get("message")
