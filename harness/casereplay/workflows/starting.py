"""`init`: a new study from a bundled example."""

from pathlib import Path

from casereplay.bundled import bundled
from casereplay.model.errors import InputError, nearest
from casereplay.model.words import listed, quoted
from casereplay.study.load import STUDY_FILE
from casereplay.workflows.outputs import write_new
from casereplay.workflows.workspace import PathLike, Study


def init(folder: PathLike = ".", *, example: str = "lender") -> Study:
    """Copies an example into the folder. If any of its files is there already, nothing is written."""
    examples = {file.parent.name: file.parent for file in sorted(bundled("casesets").glob(f"*/{STUDY_FILE}"))}
    if example not in examples:
        raise InputError(f"There is no example {quoted(example)}.", nearest(example, examples))
    source, target = examples[example], Path(folder).expanduser()
    names = [file.relative_to(source) for file in sorted(source.rglob("*")) if file.is_file()]
    names = [name for name in names if not any(part.startswith((".", "__")) for part in name.parts)]
    if taken := [str(name) for name in names if (target / name).exists()]:
        raise InputError(f"{target.resolve()} already has {listed(taken)}.", "Name a new folder. Nothing was written.")
    for name in names:
        write_new(target / name, (source / name).read_bytes())
    return Study(target)
