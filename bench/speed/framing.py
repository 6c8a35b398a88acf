"""The little HTTP/1.1 that the mock and the client share."""

from asyncio import StreamReader
from collections.abc import AsyncIterator

LAST_CHUNK = b"0\r\n\r\n"
MB = 1 << 20


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def head(first_line: str, headers: dict[str, object]) -> bytes:
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "\r\n"]).encode()


async def read_head(reader: StreamReader) -> tuple[list[str], dict[str, str]]:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    pairs = (line.lower().partition(":") for line in lines)
    return first.split(), {name: value.strip() for name, _, value in pairs}


async def read_body(reader: StreamReader, headers: dict[str, str]) -> AsyncIterator[bytes]:
    if headers.get("transfer-encoding") != "chunked":
        yield await reader.readexactly(int(headers.get("content-length", 0)))
        return
    while size := int(await reader.readuntil(b"\r\n"), 16):
        yield (await reader.readexactly(size + 2))[:-2]
    await reader.readexactly(2)
