"""`twist`, but SIGUSR1 makes it write the number of pending timers to ./timers."""

import signal
import sys
from pathlib import Path

from twisted.application.twist._twist import Twist


def _write_count(*signal_details: object) -> None:
    from twisted.internet import reactor

    Path("timers").write_text(str(len(reactor.getDelayedCalls())))


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, _write_count)
    Twist.main(sys.argv)
