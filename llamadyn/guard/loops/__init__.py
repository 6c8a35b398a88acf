"""Notices, while a text streams, that its writer is stuck. docs/detection.md has the rules."""

from llamadyn.guard.loops.detector import Loop, LoopDetector

__all__ = ["Loop", "LoopDetector"]
