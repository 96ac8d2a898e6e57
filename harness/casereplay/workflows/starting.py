"""`init`: a new study, from a bundled example or drafted from exports."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from casereplay.bundled import bundled
from casereplay.model.errors import InputError, nearest
from casereplay.model.run import Progress, silent
from casereplay.model.words import listed, quoted
from casereplay.study.load import STUDY_FILE
from casereplay.study.spellings import checked_zone
from casereplay.workflows.outputs import ORDINARY, write_new
from casereplay.workflows.workspace import PathLike, Study


def init(folder: PathLike = ".", *, example: str = "lender") -> Study:
    """Copies an example into the folder. If any of its files is there already, nothing is written."""
    examples = {file.parent.name: file.parent for file in sorted(bundled("casesets").glob(f"*/{STUDY_FILE}"))}
    if example not in examples:
        raise InputError(f"There is no example {quoted(example)}.", nearest(example, examples))
    source, target = examples[example], Path(folder).expanduser()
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
    warn: Callable[[str], object] = print,
    progress: Progress = silent,
) -> Study:
    """Drafts a study from raw exports, with a starter agent and a JSON Schema. It overwrites nothing."""
    from casereplay.drafting.draft import AGENT_FILE, SCHEMA_FILE, draft_study  # brings in polars

    target, paths = Path(folder).expanduser().resolve(), [Path(export).expanduser().resolve() for export in exports]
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
        files, warnings = draft_study(target, paths, zone, progress)
    except BaseException:
        for path in made:
            path.rmdir()
        raise
    for name, text in files.items():
        write_new(target / name, text.encode(), ORDINARY)
    for warning in warnings:
        warn(warning)
    return Study(target)


def _refuse_to_overwrite(folder: Path, names: Iterable[str]) -> None:
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder.resolve()} already has {listed(taken)}.", "Name a new folder. Nothing was written.")
