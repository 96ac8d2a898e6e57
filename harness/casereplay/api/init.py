"""`init`: a new study, from a bundled example or drafted from exports."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from casereplay.case_sets.workspace import PathLike, Study
from casereplay.drafts.choices import Ask, UserHints
from casereplay.model.errors import InputError, nearest
from casereplay.model.run import Progress, silent
from casereplay.model.words import listed, quoted
from casereplay.study.load import STUDY_FILE
from casereplay.study.spellings import TimeFormat, checked_zone
from casereplay.system.bundled import bundled
from casereplay.system.output_files import ORDINARY, write_new


def init(folder: PathLike = ".", *, example: str = "lender") -> Study:
    """Copies an example into the folder. If any of its files is there already, nothing is written."""
    examples = {file.parent.name: file.parent for file in sorted(bundled("casesets").glob(f"*/{STUDY_FILE}"))}
    if example not in examples:
        raise InputError(f"There is no example {quoted(example)}.", nearest(example, examples))
    source = examples[example]
    target = Path(folder).expanduser()
    names = [file.relative_to(source) for file in sorted(source.rglob("*")) if file.is_file()]
    names = [name for name in names if not any(part.startswith((".", "__")) for part in name.parts)]
    _refuse_to_overwrite(target, map(str, names))
    for name in names:
        write_new(target / name, (source / name).read_bytes(), ORDINARY)
    return Study(target)


def draft(
    exports: Sequence[PathLike],
    folder: PathLike = ".",
    *,
    timezone: str | None = None,
    cases: PathLike | None = None,
    id: str | None = None,
    arrived: str | None = None,
    outcome: str | None = None,
    formats: Mapping[str, str] | None = None,
    ask: Ask | None = None,
    warn: Callable[[str], object] = print,
    progress: Progress = silent,
) -> Study:
    """Drafts a study from raw exports, with a starter agent and a JSON Schema. It overwrites nothing.

    `cases` names the file of cases. `id`, `arrived` and `outcome` name its columns, and `formats` gives the layout of
    a column's dates. Whatever is not given is guessed. When readings are close, `ask` is called with a question and
    the possible answers, and returns the index of the right one. Without `ask`, the likeliest is taken.
    """
    from casereplay.drafts.draft import AGENT_FILE, SCHEMA_FILE, draft_study  # brings in polars

    target = Path(folder).expanduser().resolve()
    paths = [Path(export).expanduser().resolve() for export in exports]
    case_file = None if cases is None else _case_file(cases, paths)
    if case_file and case_file not in paths:
        paths.append(case_file)
    given = UserHints(cases=case_file, id=id, arrived=arrived, outcome=outcome, formats=_checked_formats(formats or {}))
    _refuse_to_overwrite(target, [STUDY_FILE, AGENT_FILE, SCHEMA_FILE])
    if lacking := [str(path) for path in paths if not path.is_file()]:
        raise InputError(
            f"There is no file {listed(lacking)}.", "Name the exports after --from, and any DIR before it."
        )
    try:
        zone = timezone and checked_zone(timezone)
    except ValueError as fault:
        raise InputError(str(fault)) from None
    made = [path for path in (target, *target.parents) if not path.exists()]
    target.mkdir(parents=True, exist_ok=True)  # a path that starts with .. leads nowhere until it exists
    try:
        files, warnings = draft_study(target, paths, zone=zone, given=given, ask=ask, progress=progress)
    except BaseException:
        for path in made:
            path.rmdir()
        raise
    for name, text in files.items():
        write_new(target / name, text.encode(), ORDINARY)
    for warning in warnings:
        warn(warning)
    return Study(target)


def _case_file(cases: PathLike, exports: Sequence[Path]) -> Path:
    """Returns the file that `cases` names, by its path or by the bare name of one of the exports."""
    path = Path(cases).expanduser().resolve()
    same_name = [export for export in exports if export.name == str(cases)]
    if path not in exports and len(same_name) == 1:
        return same_name[0]
    if not path.is_file():
        raise InputError(f"--cases: there is no file {path}.", nearest(path.name, [export.name for export in exports]))
    return path


def _checked_formats(formats: Mapping[str, str]) -> Mapping[str, str]:
    for column, layout in formats.items():
        try:
            TypeAdapter(TimeFormat).validate_python(layout)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"--format {column}: {problem}") from None
    return formats


def _refuse_to_overwrite(folder: Path, names: Iterable[str]) -> None:
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder.resolve()} already has {listed(taken)}.", "Name a new folder. Nothing was written.")
