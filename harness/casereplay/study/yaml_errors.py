"""Explains why a file that a person typed is not valid YAML."""

import re

from ruamel.yaml.error import MarkedYAMLError

from casereplay.model.errors import InputError
from casereplay.model.words import quoted

RETYPE_SPACES = "It has a no-break space, as text copied from a web page may. Type an ordinary space in its place."
_CAUSES = {
    re.compile(r"^ *(- *)?([\w.-]+:)?\xa0"): RETYPE_SPACES,
    re.compile(r"^ *\t"): "It is indented with a tab. Indent with spaces.",
    re.compile(r"^```"): "Remove the ``` lines, which belong to Markdown.",
}
"""Each pattern matches the start of a line that looks right to its author, and has that line's fix."""
_USUAL_FIX = "Indent with spaces, close every bracket, and put quotes round a text that holds `: ` or `#`."


def syntax_error(error: MarkedYAMLError, text: str, file: str) -> InputError:
    """Names the line and the fix."""
    if known := known_mistake(error, text, file):
        return known
    lines = _lines_read(error, text)
    problem = f"{file}, line {len(lines)}: {quoted(lines[-1].strip())} is not valid YAML: {str(error.problem)[:200]}."
    return InputError(problem, _USUAL_FIX)


def known_mistake(error: MarkedYAMLError, text: str, file: str) -> InputError | None:
    """Looks at the line where the parser stopped and at the one before it, since it may notice a mistake late."""
    numbered = enumerate(_lines_read(error, text), start=1)
    filled = [(number, line) for number, line in numbered if line.strip(" ") and not line.lstrip(" ").startswith("#")]
    for number, line in reversed(filled[-2:]):
        for pattern, fix in _CAUSES.items():
            if pattern.match(line):
                return InputError(f"{file}, line {number}: this line is not valid YAML.", fix)
    return None


def _lines_read(error: MarkedYAMLError, text: str) -> list[str]:
    mark = error.problem_mark or error.context_mark
    return re.split(r"\r\n?|\n", text)[: mark.line + 1]
