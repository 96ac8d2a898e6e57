"""Small pieces of Markdown that the generated pages share."""

import inspect
import re


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in lines)


def cell(text):
    """Returns a text on one line, in a form that cannot end a table's cell."""
    return " ".join(prose(text).split()).replace("|", "&#124;")


def prose(text):
    """Returns a docstring or a help text as Markdown. A `<` outside backticks would otherwise start a tag."""
    parts = re.split(r"(`[^`]*`)", inspect.cleandoc(text or ""))
    for index in range(0, len(parts), 2):
        parts[index] = parts[index].replace("<", "&lt;").replace("*", "\\*").replace("\b", "")
    return "".join(parts)


def paragraphs(parts):
    return "\n\n".join(part for part in parts if part)
