"""python -m tests.support.serve PORT SCRIPT: the scripted upstream, on a real port."""

import pickle
import sys
from pathlib import Path

from twisted.internet import reactor

from tests.support.upstream import FakeUpstream

if __name__ == "__main__":
    upstream = FakeUpstream(reactor, *pickle.loads(Path(sys.argv[2]).read_bytes()))
    reactor.listenTCP(int(sys.argv[1]), upstream.site(), interface="127.0.0.1")
    reactor.run()
