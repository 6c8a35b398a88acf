"""Which bucket a request belongs to."""

from llamadyn.config.settings import Settings
from llamadyn.sampling.classifier import Classifier, Verdict
from llamadyn.sampling.human import latest_human_text
from llamadyn.wire.errors import bad_request
from llamadyn.wire.request import GuardedRequest

BUCKET_HEADER = "X-Llamadyn-Bucket"
# A raw prompt has no turns, and what is asked comes last.
_PROMPT_TAIL = 2000


def human_words(request: GuardedRequest) -> str:
    return latest_human_text(request.messages) if request.messages else request.text[-_PROMPT_TAIL:]


class Buckets:
    def __init__(self, settings: Settings) -> None:
        self._names = tuple(settings.presets)
        self._classifier = Classifier(settings.classification)

    def choose(self, words: str, named: str | None = None) -> Verdict:
        """`named` is the bucket that the client asked for."""
        if not named:
            return self._classifier.classify(words)
        if named.lower() not in self._names:
            known = ", ".join(self._names)
            raise bad_request(f"{BUCKET_HEADER} names no bucket. The buckets are: {known}.")
        return Verdict(named.lower(), f"{BUCKET_HEADER} header")
