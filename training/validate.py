"""Cross-validates the built-in classifier on its own prompts: python -m training.validate"""

from collections import Counter, defaultdict
from statistics import mean

from sklearn.model_selection import StratifiedKFold

from llamadyn.config.settings import Classification
from llamadyn.sampling.classifier import Classifier
from llamadyn.sampling.guess import Guesser
from training.build import train
from training.examples import read_examples

FOLDS = 10


def main() -> None:
    examples = read_examples()
    strata = [f"{example.bucket} {example.language == 'en'}" for example in examples]
    results: defaultdict[str, list[bool]] = defaultdict(list)
    mistakes: Counter[str] = Counter()
    for seen, unseen in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(strata, strata):
        guesser = Guesser(train([examples[i] for i in seen]))
        shipped = Classifier(Classification(), guesser)
        model_alone = Classifier(Classification(keywords={}), guesser)
        for text, bucket, language in (examples[i] for i in unseen):
            verdict = shipped.classify(text)
            group = "English" if language == "en" else "other languages"
            for name in "all", group, f"reason: {verdict.reason.split()[0].strip(',:')}":
                results[name].append(verdict.bucket == bucket)
            results["without keywords"].append(model_alone.classify(text).bucket == bucket)
            if verdict.bucket != bucket:
                mistakes[f"{bucket} taken for {verdict.bucket}"] += 1
    for name, right in sorted(results.items()):
        print(f"{name:20} {mean(right):6.1%} of {len(right)}")
    for mistake, count in mistakes.most_common():
        print(f"{count:4} {mistake}")


if __name__ == "__main__":
    main()
