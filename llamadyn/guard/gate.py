"""Holds a reply's frames back until they may go, and never takes one back."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec import Struct

from llamadyn.config.settings import Delivery
from llamadyn.guard.draft import Mark
from llamadyn.wire.errors import too_large

# About 250,000 tokens from llama-server.
MAX_HELD_BYTES = 64 << 20


@dataclass(frozen=True)
class Policy:
    """All that a delivery mode is."""

    live_reasoning: bool
    live_content: bool
    live_blocks: bool
    # A retry goes on from the last good token, and does not start again.
    continues: bool

    @classmethod
    def of(cls, delivery: Delivery, streams: bool, can_continue: bool) -> "Policy":
        shows = streams and delivery != "hold"
        return cls(
            live_reasoning=shows,
            live_content=shows and (can_continue or delivery == "live"),
            live_blocks=shows and delivery == "live",
            continues=can_continue and delivery != "hold",
        )


class Piece(Struct, gc=False):
    frame: bytes
    end: Mark
    # It leaves only with an accepted reply.
    waits: bool = False


class Gate:
    def __init__(
        self, send: Callable[[list[bytes]], None], shown: Mark, held: Iterable[Piece] = ()
    ) -> None:
        self._send = send
        self.shown = shown
        self.held = deque(held)
        self._held_bytes = sum(len(piece.frame) for piece in self.held)

    def hold(self, piece: Piece) -> None:
        self.held.append(piece)
        self._held_bytes += len(piece.frame)
        if self._held_bytes > MAX_HELD_BYTES:
            raise too_large("The part of the reply that is held back", MAX_HELD_BYTES)

    def offer(self, piece: Piece, limit: Mark) -> None:
        """`piece` has a token. Frames without one leave with it, so the status stays open."""
        if not (self.held or piece.waits) and piece.end.within(limit):
            self.shown = piece.end
            self._send([piece.frame])
        else:
            self.hold(piece)
            self._release(limit)

    def _release(self, limit: Mark) -> None:
        count = 0
        end = self.shown
        for seen, piece in enumerate(self.held, 1):
            if piece.waits or not piece.end.within(limit):
                break
            if piece.end.deltas > end.deltas:
                count, end = seen, piece.end
        if count:
            self.shown = end
            frames = [self.held.popleft().frame for _ in range(count)]
            self._held_bytes -= sum(map(len, frames))
            self._send(frames)

    def boundary(self, limit: Mark) -> Mark:
        """The last end of a delta within `limit`, but no less than the client has seen."""
        end = self.shown
        for piece in self.held:
            if not piece.end.within(limit):
                break
            end = piece.end
        return end

    def held_until(self, boundary: Mark) -> list[Piece]:
        kept = []
        reached = self.shown
        for piece in self.held:
            if reached.deltas >= boundary.deltas:
                break
            kept.append(piece)
            reached = piece.end
        return kept
