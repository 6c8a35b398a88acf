"""Finds the keyword that decides a text's bucket."""

import re
import unicodedata

from llamadyn.config.settings import Classification

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words; Korean often leaves them out.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff"
)
# Accents and Indic vowel signs belong to their word, though `\w` leaves them out.
MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"

_LETTER = rf"(?:[^\W{UNSPACED}]|[{MARKS}])"
_inside_word = re.compile(rf"(?<={_LETTER}){_LETTER}").match


def fold(text: str) -> str:
    """One spelling for every letter case, character width, apostrophe and run of spaces."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    # Turkish has a dotted and a dotless i in both cases, which casefold keeps apart.
    folded = folded.replace("i\u0307", "i").replace("ı", "i").replace("’", "'")
    return " ".join(folded.split())


class Keywords:
    def __init__(self, classification: Classification) -> None:
        self._anywhere = classification.keyword_match == "substring"
        buckets = dict.fromkeys([*classification.priority_order, *classification.keywords])
        self._by_priority = [
            (folded, keyword, bucket)
            for bucket in buckets
            for keyword in classification.keywords.get(bucket, ())
            if (folded := fold(keyword))
        ]

    def find(self, text: str) -> tuple[str, str] | None:
        """The bucket, and the keyword as the user spelled it. `text` is already folded."""
        for folded, keyword, bucket in self._by_priority:
            if folded in text and (self._anywhere or _starts_a_word(folded, text)):
                return bucket, keyword
        return None


def _starts_a_word(keyword: str, text: str) -> bool:
    at = text.find(keyword)
    while at > 0 and _inside_word(text, at):
        at = text.find(keyword, at + 1)
    return at >= 0
