"""Leaves out the code and logs that a person pasted among their words."""

import re

from llamadyn.sampling.excerpt import outer

# Read at each end of what lies outside fences. Each line costs a few microseconds.
END_LINES = 40
# How a line opens gives it away well within this many characters.
LINE_OPENING = 120

_FENCE = re.compile(r"(`{3,8}|~{3,8})(?s:.*?)(?:\1|\Z)")
_QUOTED = re.compile(
    r"""
      `[^`\n]{1,200}`                           # inline code
    | https?://\S+
    | /[\w-]{1,60}+\.[a-z]{1,4}\b               # the file at the end of a path
    | --(?<!\S--)[a-z][\w-]*                    # a command's option
    """,
    re.VERBOSE,
)
_PASTED = re.compile(
    r"""
    # Code
      (?:async\ )?(?:def|class|function|func|fn)\ [\w.]+\s?[(:{<]
    | (?:import\ [\w.]+(?:$|,|\ as\ )|from\ [\w.]+\ import\ |\#include|\#!|@\w+(?:\(|$))
    | (?:const|let|var|val)\ (?:mut\ )?\w+\s?[=:]
    | (?:if|elif|for|while|with|except|else|try)\b.*(?:[)\]=<>_.].*|\ in\ \w+|^\w+):$
    | (?:public|private|protected|static)\ .*[;{(]
    | (?:SELECT|FROM|WHERE|INSERT\ INTO|CREATE\ TABLE|EXPLAIN\ (?:ANALYZE|SELECT))\ [^?]*$
    | [\w.\[\]]+\ ?[-+:]?=\ ?\S | [\w.]+\(.*\)$ | "[^"]+":\ | </?[a-zA-Z!?][^>]*> | [})\]]
    | // | /\* | \*/ | (?:\#|--)\ ?(?:TODO|FIXME|XXX|HACK|NOTE)\b | \"\"\"
    # Shells, diffs and numbered listings
    | (?:\$|>>>)\ | diff\ --git | @@\ | [-+]{3}\ | [-+](?:\ \ |\t) | \d*\ *\|
    # Logs, compilers and stack traces
    | \[?\d{4}[-/]\d\d[-/]\d\d | \[?\d\d:\d\d:\d\d | [A-Z][a-z]{2}\ +\d+\ \d\d:\d\d
    | \[?(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|CRITICAL|FAIL|FAILED|PASSED)\b
    | (?:error|warning|note|help|hint|fatal|panic)(?:\[\w+\])?:
    | [\w.]*(?:Error|Exception|Warning): | Exception\ in\ thread | Caused\ by: | E\ {3}
    | Traceback\ \( | File\ " | at\ \S+\ ?\( | npm\ (?:ERR!|WARN|error|warn) | -->\ | =\ \w+:
    | [\w./\\-]+\.\w+[:(]\d+ | For\ more\ information\ about\ this\ error
    """,
    re.VERBOSE,
)
_CODE_ENDINGS = (";", "{", "}", "(", "[", "=>")
# "Explain this: for (;;) {", or three plain words before the code starts.
_LEAD_IN = re.compile(r"(?:[^\W\d_]++[ ,']++)++[^\W\d_]++:|[^\x00-\x7f]+|(?:[^\W\d_]++ ){3,}")


def prose(text: str) -> str:
    if "```" in text or "~~~" in text:
        text = _FENCE.sub("\n", text)
    lines = text.strip().split("\n")
    # A lone line is the request itself, whatever it quotes.
    if len(lines) > 1:
        lines = _written(outer(lines, END_LINES))
    return _QUOTED.sub(" ", "\n".join(lines))


def _written(lines: list[str]) -> list[str]:
    written: list[str] = []
    in_paste = False
    for line in lines:
        bare = line.strip()
        if not bare or (in_paste and line[0] in " \t#"):
            continue
        opening = bare[:LINE_OPENING]
        opens_pasted = bool(_PASTED.match(opening)) and not _asks(bare)
        in_paste = opens_pasted or bare.endswith(_CODE_ENDINGS)
        if not in_paste:
            written.append(line)
            continue
        # Only now is it plain that these were comments, not headings.
        while written and written[-1].startswith("#"):
            written.pop()
        if not opens_pasted and (lead_in := _LEAD_IN.match(opening)):
            written.append(lead_in[0])
    return written


def _asks(line: str) -> bool:
    """As in "TypeError: x is undefined, what does that mean?", but not a comment's question."""
    return line.endswith(("?", "？")) and not line.startswith(("//", "#", "/*", "--"))
