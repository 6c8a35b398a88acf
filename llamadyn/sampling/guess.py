"""The built-in classifier: multinomial logistic regression over words and pieces of words.

`python -m training.build` makes its weights.
"""

import gzip
import math
import re
import unicodedata
from importlib.resources import files
from itertools import pairwise

import msgspec

from llamadyn.sampling.excerpt import ends
from llamadyn.sampling.keywords import MARKS, UNSPACED

MODEL_FILE = "guess.json.gz"
# Read at each end of a text. The cost grows with this, and few training prompts are longer.
END_CHARACTERS = 200

_ACCENTS = re.compile("[\u0300-\u036f]")
_TOKENS = re.compile(rf"([{UNSPACED}]+)|((?:[^\W_{UNSPACED}]+|[{MARKS}])+|\?)")


class Model(msgspec.Struct):
    """Each feature has a row of weights, a byte for each bucket.

    Only differences within a row matter, so weights are counted in `step`s from its smallest.
    """

    buckets: list[str]
    biases: list[float]
    step: float
    features: list[str]
    weights: bytes


def features(text: str) -> set[str]:
    """`text` is already folded. A feature's punctuation says which kind it is."""
    text = ends(text, END_CHARACTERS)
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))
    found: list[str] = []
    words = ["^"]
    for run, word in _TOKENS.findall(text):
        if run:
            words += run
        else:
            words.append(word)
            spaced = f" {word} "
            found += [spaced[at : at + 4] for at in range(len(word) - 1)]
            found.append(spaced[:6])
    found += words[1:]
    found += ("^" + word[:5] for word in words[1:4])
    found += map("+".join, pairwise(words))
    return set(found)


class Guesser:
    def __init__(self, model: Model) -> None:
        self._buckets = model.buckets
        self._biases = model.biases
        self._step = model.step
        width = len(model.buckets)
        rows = (model.weights[at : at + width] for at in range(0, len(model.weights), width))
        self._rows = dict(zip(model.features, rows, strict=True))

    def guess(self, text: str) -> tuple[str, float]:
        """The likeliest bucket and its probability. `text` is already folded."""
        found = features(text)
        weights = b"".join(filter(None, map(self._rows.get, found)))
        scale = self._step / math.sqrt(len(found) or 1)
        width = len(self._buckets)
        scores = [bias + scale * sum(weights[i::width]) for i, bias in enumerate(self._biases)]
        best = max(scores)
        return self._buckets[scores.index(best)], 1 / sum(math.exp(s - best) for s in scores)


def shipped_model() -> Model:
    packed = files("llamadyn.sampling").joinpath(MODEL_FILE).read_bytes()
    return msgspec.json.decode(gzip.decompress(packed), type=Model)
