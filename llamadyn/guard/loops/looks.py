"""What kind of text a stretch is, told by its look, since code and data often come unfenced."""

import re

# A word is what carries meaning: not a number, a lone letter, or a programmer's way to say nothing.
_NOT_WORDS = re.compile(
    r"&\w+;|\b[0-9a-f]{2}\b|\b\d\w*|\b\w\b"
    r"|\b(?:null(?:ptr)?|none|nil|nan|na|inf|true|false|undefined|empty)\b(?!\()",
    re.IGNORECASE,
)
_ESCAPE = re.compile(r"\\+(?:[ux][0-9a-fA-F]+|[a-z])")
_LETTER = re.compile(r"[^\W\d_]")
_CODE_MARK = re.compile(r"""[][{}<>=|_\\\t$;]|\w[(,]\w|\(["')]|"[:,]|\n  |```""")
_LIST_MARKER = re.compile(r"(?:\n|\\n)[ #*]*[0-9]+[.)][ *]")
_NESTED_BULLET = re.compile(r"\n +(?=[-*] [A-Z*])")
NUMBER = re.compile(r"[0-9]+")
# Prose has a stray mark now and then; a line of code or a row of data has at least one.
_CHARACTERS_PER_CODE_MARK = 40


def has_words(text: str) -> bool:
    """One letter over and over is a drawing or padding."""
    if not _LETTER.search(text):
        return False
    return len(set(_LETTER.findall(_NOT_WORDS.sub("", _ESCAPE.sub(" ", text))))) > 1


def list_items(text: str) -> int:
    return len(_LIST_MARKER.findall(text))


def has_figures(text: str) -> bool:
    """Different numbers, besides those that number a list."""
    return len(set(NUMBER.findall(_LIST_MARKER.sub("", text)))) > 1


def is_prose(text: str) -> bool:
    marks = len(_CODE_MARK.findall(_NESTED_BULLET.sub("\n", text)))
    return marks * _CHARACTERS_PER_CODE_MARK < len(" ".join(text.split())) and has_words(text)
