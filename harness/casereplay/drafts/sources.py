"""Finds the tables in the user's files: each file, each sheet of a workbook, or several files as one glob."""

import os
from collections.abc import Sequence
from pathlib import Path

from casereplay.drafts.choices import Ask, Candidate, choose
from casereplay.drafts.column_facts import IDS, ColumnFacts, quote_some
from casereplay.drafts.document import DraftSection
from casereplay.drafts.profile import ExportProfile
from casereplay.model.errors import InputError
from casereplay.model.run import Progress
from casereplay.model.words import count
from casereplay.records.exports import Exports
from casereplay.records.formats import list_sheets
from casereplay.records.headers import is_number_or_time
from casereplay.records.source import Source
from casereplay.study.load import fold, source_files
from casereplay.system.archives import explain_file_errors

_NOTES_TITLES = {"notes", "note", "readme", "read me", "about", "cover", "info", "instructions", "legend", "contents"}
_LAST_HEADER_ROW = 10
_LEAST_FILLED_COLUMNS = 2
_VALUES_SAMPLED = 20


def source_name(exports: Exports, path: Path) -> str:
    """Returns the path as the study file gives it."""
    try:
        return Path(os.path.relpath(path, exports.folder)).as_posix()
    except ValueError:  # It is on another drive.
        return path.as_posix()


def find_sources(exports: Exports, paths: Sequence[Path], ask: Ask | None, progress: Progress) -> list[ExportProfile]:
    """Returns a profile for each table. Files with the same columns are one table, if a glob can name just those."""
    alike: dict[object, list[ExportProfile]] = {}
    for done, path in enumerate(dict.fromkeys(paths)):
        progress(f"Reading {path.name}", done, len(paths))
        for profile in _tables_in(exports, path, ask):
            keys = profile.options.values
            columns = frozenset(map(fold, profile.open().names))
            structure = (columns, keys.get("sheet"), keys.get("header_row"))
            alike.setdefault(structure, []).append(profile)

    profiles = []
    for parts in alike.values():
        profiles += _as_one_glob(exports, parts)
    return profiles


def _as_one_glob(exports: Exports, parts: list[ExportProfile]) -> list[ExportProfile]:
    """Returns one profile for all the parts if a glob matches exactly those files, and otherwise the parts."""
    names = [part.source for part in parts]
    start = os.path.commonprefix(names)  # noqa: RUF071
    reversed_names = [name[::-1] for name in names]
    end = os.path.commonprefix(reversed_names)[::-1]  # noqa: RUF071
    pattern = f"{start}*{end}"
    if len(parts) == 1 or source_files(exports.folder, pattern) != sorted(names):
        return parts
    whole = parts[0]
    if whole.stem == _stem(whole.source):
        whole.stem = _stem(pattern)
    whole.options.put("source", pattern)
    return [whole]


def _stem(source: str) -> str:
    """Returns the file's name without its folder or any ending, so `data/fees.csv.gz` gives `fees`."""
    file_name = source.rpartition("/")[2]
    return file_name.partition(".")[0]


def _tables_in(exports: Exports, path: Path, ask: Ask | None) -> list[ExportProfile]:
    """Returns the file's one table, or a table for each sheet that holds one."""
    name = source_name(exports, path)
    with explain_file_errors(name):
        sheets = list_sheets(path, name)
    if len(sheets) < 2:
        profile = ExportProfile(exports, DraftSection(source=name), _stem(name))
        _open_below_title(profile, ask)
        return [profile]

    tables = []
    reasons = []
    for title, is_visible in sheets.items():
        profile = ExportProfile(exports, DraftSection(source=name, sheet=title), title)
        reason: str | None = "It is hidden."
        if is_visible:
            reason = _why_no_table(profile, ask)
        if reason:
            reasons.append(f"{profile.file} is left out. {reason}")
        else:
            tables.append(profile)
    if not tables:
        raise InputError(f"{name} has no sheet that holds a table.", "\n".join(reasons))
    for reason in reasons:
        exports.warn(reason)
    if len(tables) == 1:
        tables[0].stem = _stem(name)
    return tables


def _why_no_table(sheet: ExportProfile, ask: Ask | None) -> str | None:
    """Returns the reason to leave a sheet out, or None if it holds a table."""
    try:
        source = _open_below_title(sheet, ask)
    except InputError as error:
        return f"It cannot be read as a table. {error}"
    columns = [ColumnFacts(name, "text", source[name]) for name in source.names]
    if sum(column.is_mostly_filled for column in columns) < _LEAST_FILLED_COLUMNS:
        return "It holds no table, since fewer than two columns are filled below a header."
    is_form = source.names[0].endswith(":") or (len(columns) == 2 and is_number_or_time(source.names[1]))
    looks_like_notes = is_form or fold(sheet.stem) in _NOTES_TITLES
    if looks_like_notes and not any(column.name_matches(IDS) for column in columns):
        return "It looks like notes, and has no column of ids."
    return None


def _open_below_title(profile: ExportProfile, ask: Ask | None) -> Source:
    """Opens the export. If it opens only with a `header_row`, that key is drafted."""
    try:
        return profile.open()
    except InputError:
        candidates = _possible_header_rows(profile)
        if not candidates:
            raise
    choice = choose(f"Which row of {profile.file} names the columns?", candidates, ask)
    profile.options.put("header_row", choice.value, *choice.notes)
    if choice.is_doubtful or len(candidates) == 1:
        profile.warn(f"check `header_row` in the draft. Row {choice.value} is a guess.")
    return profile.open()


def _count_columns_of_numbers_or_times(source: Source) -> int:
    total = 0
    for name in source.names:
        sample = source[name].distinct.head(_VALUES_SAMPLED)
        if len(sample) > 0 and all(map(is_number_or_time, sample)):
            total += 1
    return total


def _possible_header_rows(profile: ExportProfile) -> list[Candidate[int]]:
    """Returns the rows of words that could be the header. One that is right above the values is the likeliest."""
    candidates = []
    for row in range(1, _LAST_HEADER_ROW + 1):
        try:
            source = profile.open(header_row=row)
        except InputError:
            continue
        if any(map(is_number_or_time, source.names)) or not source.height:
            continue
        numeric_columns = _count_columns_of_numbers_or_times(source)
        candidate = Candidate(row, f"row {row}")
        candidate.add(0.5, f"it has {quote_some(source.names)}")
        if numeric_columns:
            candidate.add(0.5, f"it heads {count(numeric_columns, 'column')} of nothing but numbers or times")
        candidates.append(candidate)
    return candidates
