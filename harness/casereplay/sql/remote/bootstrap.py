"""The program that starts the SQL server on a Python that does not have casereplay.

Its text is passed with `python3 -c`. The first line of its input has the source of each module, and the name of the
one to run. Nothing is written to disk.
"""

import json
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


class SourceImporter:
    """Lets `import` find modules in a dictionary of their sources."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves it to Python to make the module."""

    def exec_module(self, module: ModuleType) -> None:
        code = compile(self._sources[module.__name__], module.__name__, "exec")
        exec(code, vars(module))


if __name__ == "__main__":
    program = json.loads(sys.stdin.buffer.readline())
    sys.meta_path.insert(0, SourceImporter(program["sources"]))
    import_module(program["main"]).main()
