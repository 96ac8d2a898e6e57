"""Explains why a file that a person typed is not valid YAML."""

import re

from ruamel.yaml.error import MarkedYAMLError

from casereplay.model.errors import InputError
from casereplay.model.words import quoted

RETYPE_SPACES = "It has a no-break space, as text copied from a web page may. Type an ordinary space in its place."
_COMMON_MISTAKES = {
    re.compile(r"^ *(- *)?([\w.-]+:)?\xa0"): RETYPE_SPACES,
    re.compile(r"^ *\t"): "It is indented with a tab. Indent with spaces.",
    re.compile(r"^```"): "Remove the ``` lines, which belong to Markdown.",
}
"""Each pattern matches the start of a line that looks right to its author, and has that line's fix."""
_LONGEST_REASON = 200
_USUAL_FIX = "Indent with spaces, close every bracket, and put quotes round a text that holds `: ` or `#`."


def syntax_error(error: MarkedYAMLError, text: str, file: str) -> InputError:
    """Returns an error that names the line and the fix."""
    if known := known_mistake(error, text, file):
        return known
    lines = _lines_read(error, text)
    reason = str(error.problem)[:_LONGEST_REASON]
    problem = f"{file}, line {len(lines)}: {quoted(lines[-1].strip())} is not valid YAML: {reason}."
    return InputError(problem, _USUAL_FIX)


def known_mistake(error: MarkedYAMLError, text: str, file: str) -> InputError | None:
    """Returns an error for a common mistake, or None if the cause is not one of those.

    It looks at the line where the parser stopped and at the one before it, since the parser may notice a mistake late.
    """
    content_lines = []
    for number, line in enumerate(_lines_read(error, text), start=1):
        content = line.strip(" ")
        if content and not content.startswith("#"):
            content_lines.append((number, line))
    for number, line in reversed(content_lines[-2:]):
        for pattern, fix in _COMMON_MISTAKES.items():
            if pattern.match(line):
                return InputError(f"{file}, line {number}: this line is not valid YAML.", fix)
    return None


def _lines_read(error: MarkedYAMLError, text: str) -> list[str]:
    """Returns the file's lines, up to the one where the parser stopped."""
    mark = error.problem_mark or error.context_mark
    return re.split(r"\r\n?|\n", text)[: mark.line + 1]
