"""Runs the examples in a page of the manual. `python -m tests.docs.examples [PAGE...]` rewrites their shown output.

A page is run from top to bottom, in an empty folder. These things in it are steps:

    `NAME`:                            The fenced block below is written to the file NAME.
    Add this to `NAME`:                The block below is appended to that file.
    Merge this into `NAME`:            The block below is merged into that YAML file.
    a `console` block                  Each line that starts with `$ ` is run. The lines below it must match its
                                       standard output, where a line of three dots stands for any lines.
    <!-- test: files of PAGE -->       The files of another page are written. Its commands are not run.
    <!-- test: rule FILE CASE TEXT --> The ruling TEXT is entered for a case, as a person would in the workbook.
    <!-- test: edit FILE OLD NEW -->   A text is replaced in a file, as the prose asks the reader to do.

A command is `casereplay ...`, `python FILE`, `cd FOLDER` or `echo $?`. Other fenced blocks are only shown.
"""

import difflib
import re
import shlex
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML

from tests.support import ROOT, cli, fill

DOCS = ROOT / "docs"
README = ROOT / "README.md"
ANY_LINES = "...\n"

STEP = re.compile(
    r"""
      ^<!--\ test:\ (?P<instruction>[^\n]+)\ -->$               # a step that the prose describes
    | (?:^(?P<add>Add\ this\ to\ |Merge\ this\ into\ )?             # or a fenced block, perhaps under a file's name
         `(?P<file>[^`\s]+)`:\n\n)?
      ^```(?P<language>\w+)\n(?P<text>.*?)^```$
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
# A command in a console block, and the lines up to the next command.
COMMAND = re.compile(r"^\$ (?P<line>.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.MULTILINE)
# A status such as PASS or PROVEN_FIX at the start of a line, or the exit code that `echo $?` prints.
STATUS = re.compile(r"^ *([A-Z_]{4,}(?=:|  |$)|\d+$)", re.MULTILINE)


@dataclass(frozen=True)
class Mismatch:
    """A command whose output is not what its page shows. `start` is the offset of the shown output in the page."""

    command: str
    start: int
    shown: str
    printed: str

    def __str__(self):
        lines = difflib.ndiff(self.shown.splitlines(), self.replacement().splitlines())
        difference = "\n".join(line for line in lines if not line.startswith("?"))
        return f"$ {self.command}\n{difference}\n"

    def replacement(self):
        return closest_excerpt(self.shown, self.printed)

    def changes_a_status(self):
        """Says whether the page shows a verdict or an exit code that was not printed, which is more than rewording."""
        return not set(STATUS.findall(self.shown)) <= set(STATUS.findall(self.printed))


def pages_with_examples():
    return [page for page in sorted(DOCS.rglob("*.md")) if "```console" in page.read_text(encoding="utf-8")]


def steps(page):
    return list(STEP.finditer(page.read_text(encoding="utf-8")))


def shown_output(page, command):
    """Returns what a page shows under one of its commands."""
    blocks = [step["text"] for step in steps(page) if step["language"] == "console"]
    return next(match["shown"] for match in COMMAND.finditer("".join(blocks)) if match["line"] == command)


def matches(shown, printed):
    """Says whether the printed text is the shown one, where a line of three dots stands for any lines."""
    pattern = r"(?:.*\n)*".join(re.escape(part) for part in shown.split(ANY_LINES))
    return re.fullmatch(pattern, printed) is not None


def closest_excerpt(shown, printed):
    """Returns the lines of the printed text that are most like the shown ones, with three dots for the others."""
    if ANY_LINES not in shown:
        return printed
    remaining = printed.splitlines(keepends=True)
    excerpt = []
    for part in shown.split(ANY_LINES):
        if not part or not remaining:
            continue
        length = part.count("\n")
        start = _most_similar_start(part, remaining, length)
        if start > 0:
            excerpt.append(ANY_LINES)
        excerpt += remaining[start : start + length]
        remaining = remaining[start + length :]
    if remaining:
        excerpt.append(ANY_LINES)
    return "".join(excerpt)


def _most_similar_start(part, lines, length):
    def similarity(start):
        window = "".join(lines[start : start + length])
        has_same_statuses = STATUS.findall(window) == STATUS.findall(part)
        return has_same_statuses, difflib.SequenceMatcher(None, part, window, autojunk=False).ratio()

    return max(range(len(lines)), key=similarity)


def _merge(settings, additions):
    for key, value in additions.items():
        if isinstance(value, dict) and isinstance(settings.get(key), dict):
            _merge(settings[key], value)
        else:
            settings[key] = value


class PageRunner:
    """Follows the steps of a page in a folder, as a reader would."""

    def __init__(self, page, folder):
        self.page = page
        self.folder = folder
        self.exit_code = 0

    def run(self):
        """Takes every step, and returns a mismatch for each command that prints something else than the page shows."""
        mismatches = []
        for step in steps(self.page):
            if step["instruction"]:
                self._follow(shlex.split(step["instruction"]))
            elif step["file"]:
                self._write(step)
            elif step["language"] == "console":
                mismatches += self._run_commands(step)
        return mismatches

    def _write(self, step):
        path = self.folder / step["file"]
        if not step["add"]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(step["text"], encoding="utf-8")
        elif path.suffix == ".yaml":
            yaml = YAML()
            settings = yaml.load(path)
            _merge(settings, yaml.load(step["text"]))
            yaml.dump(settings, path)
        else:
            path.write_text(path.read_text(encoding="utf-8") + "\n\n" + step["text"], encoding="utf-8")

    def _follow(self, instruction):
        match instruction:
            case ["files", "of", other_page]:
                for step in steps(self.page.parent / other_page):
                    if step["file"]:
                        self._write(step)
            case ["rule", workbook, case_id, ruling]:
                fill(self.folder / workbook, {case_id: ruling})
            case ["edit", name, old, new]:
                path = self.folder / name
                text = path.read_text(encoding="utf-8")
                assert old in text, f"{name} does not hold {old!r}."
                path.write_text(text.replace(old, new), encoding="utf-8")
            case _:
                raise AssertionError(f"{self.page.name} has an unknown instruction: {instruction}")

    def _run_commands(self, step):
        mismatches = []
        for command in COMMAND.finditer(step["text"]):
            printed = self._run_command(command["line"])
            if not matches(command["shown"], printed):
                start = step.start("text") + command.start("shown")
                mismatches.append(Mismatch(command["line"], start, command["shown"], printed))
        return mismatches

    def _run_command(self, line):
        match shlex.split(line):
            case ["cd", folder]:
                self.folder = self.folder / folder
                return ""
            case ["echo", "$?"]:
                return f"{self.exit_code}\n"
            case ["casereplay", *arguments]:
                result = cli(*arguments, cwd=self.folder)
            case ["python", script]:
                result = cli(script, command=[sys.executable], cwd=self.folder)
            case _:
                raise AssertionError(f"{self.page.name} has a command that cannot be tested: {line}")
        self.exit_code = result.returncode
        was_refused = result.returncode not in (0, 1, 3) or "Traceback" in result.stderr
        assert not was_refused, f"{self.page.name}: $ {line}\n{result.stdout}{result.stderr}"
        return result.stdout


def rewrite_output(page):
    """Puts the real output into a page, and prints each change. Returns False if a person must look at the page."""
    with tempfile.TemporaryDirectory() as folder:
        mismatches = PageRunner(page, Path(folder)).run()
    for mismatch in mismatches:
        print(f"{page.name}: {mismatch}")
    if any(mismatch.changes_a_status() for mismatch in mismatches):
        print(f"{page.name} was not rewritten, because a verdict or an exit code differs.")
        return False
    text = page.read_text(encoding="utf-8")
    for mismatch in reversed(mismatches):
        end = mismatch.start + len(mismatch.shown)
        text = text[: mismatch.start] + mismatch.replacement() + text[end:]
    page.write_text(text, encoding="utf-8")
    return True


if __name__ == "__main__":
    pages = [Path(name) for name in sys.argv[1:]] or [README, *pages_with_examples()]
    rewritten = [rewrite_output(page) for page in pages]
    sys.exit(not all(rewritten))
