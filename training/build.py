"""Rebuilds the built-in classifier's weights: python -m training.build"""

import gzip
import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from scipy.sparse import csr_matrix, diags
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from threadpoolctl import threadpool_limits

from llamadyn.sampling import guess
from llamadyn.sampling.keywords import fold
from llamadyn.sampling.prose import prose
from training.examples import Example, read_cues, read_examples

# Weak, because features are scaled to unit length and most of them are rare.
INVERSE_REGULARISATION = 30
# Keeps the loaded model under 4 MB.
MAX_FEATURES = 21_000


def train(examples: Sequence[Example]) -> guess.Model:
    examples = [*examples, *read_cues()]
    vectorizer = DictVectorizer()
    matrix = vectorizer.fit_transform(_vector(example.text) for example in examples)
    buckets = [example.bucket for example in examples]
    emphasis = _emphasis(matrix, buckets)
    matrix = matrix @ diags(emphasis)
    regression = LogisticRegression(C=INVERSE_REGULARISATION, max_iter=1000)
    # Threads would add the same numbers in a different order each time.
    with threadpool_limits(1):
        strength = np.ptp(regression.fit(matrix, buckets).coef_, axis=0) * emphasis
        kept = np.sort(np.argsort(-strength, kind="stable")[:MAX_FEATURES])
        weights = regression.fit(matrix[:, kept], buckets).coef_.T * emphasis[kept, None]
    weights = weights - weights.min(axis=1, keepdims=True)
    step = weights.max() / 255
    return guess.Model(
        buckets=regression.classes_.tolist(),
        biases=regression.intercept_.round(4).tolist(),
        step=round(float(step), 6),
        features=vectorizer.get_feature_names_out()[kept].tolist(),
        weights=np.rint(weights / step).astype(np.uint8).tobytes(),
    )


def _emphasis(matrix: csr_matrix, buckets: list[str]) -> np.ndarray:
    """How unevenly each feature falls among the buckets, so that telling ones are shrunk less."""
    spread = MultinomialNB(alpha=0.5).fit(matrix > 0, buckets).feature_log_prob_.std(axis=0)
    return spread / spread.mean()


def _vector(text: str) -> dict[str, float]:
    found = guess.features(fold(prose(text)))
    return {feature: 1 / math.sqrt(len(found)) for feature in sorted(found)}


def main() -> None:
    examples = read_examples()
    model = train(examples)
    path = Path(guess.__file__).with_name(guess.MODEL_FILE)
    path.write_bytes(gzip.compress(msgspec.json.encode(model), mtime=0))
    print(f"{path}: {len(model.features)} features from {len(examples)} prompts")


if __name__ == "__main__":
    main()
