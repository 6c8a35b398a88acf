"""Picks the bucket for a text, and says why."""

import re
from dataclasses import dataclass

from llamadyn.config.settings import GUESS, Classification


@dataclass(frozen=True)
class Verdict:
    bucket: str
    reason: str


class Classifier:
    def __init__(self, classification: Classification) -> None:
        self._settings = classification

    def classify(self, text: str) -> Verdict:
        for bucket in self._settings.priority_order:
            for keyword in self._settings.keywords.get(bucket, ()):
                if re.search(rf"(?<!\w){re.escape(keyword)}", text[:2000], re.IGNORECASE):
                    return Verdict(bucket, f'keyword "{keyword}"')
        default = self._settings.default_bucket
        return Verdict("strict_code" if default == GUESS else default, "default_bucket")
