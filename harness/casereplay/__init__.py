"""Replay closed cases against an agent, with only what was known at the time.

The names are imported when first used, so that `casereplay --help` and the workers start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from casereplay.model.errors import InputError
    from casereplay.model.scene import Case
    from casereplay.sandbox.embedded import Tools
    from casereplay.workflows.adoption import adopt
    from casereplay.workflows.auditing import audit, explain
    from casereplay.workflows.browsing import cases, log, scenes, show, trials
    from casereplay.workflows.building import build
    from casereplay.workflows.forgetting import forget, purge, verify_log
    from casereplay.workflows.integrity import check
    from casereplay.workflows.planning import plan
    from casereplay.workflows.refreshing import refresh
    from casereplay.workflows.reviewing import export_review, review_status
    from casereplay.workflows.ruling import import_review
    from casereplay.workflows.running import resume, run
    from casereplay.workflows.scoring import Result, compare, report, score
    from casereplay.workflows.signing import keygen, sign, verify
    from casereplay.workflows.starting import draft, init
    from casereplay.workflows.story import demo
    from casereplay.workflows.workspace import Study

_HOMES = {
    "model.errors": ["InputError"],
    "model.scene": ["Case"],
    "sandbox.embedded": ["Tools"],
    "workflows.adoption": ["adopt"],
    "workflows.auditing": ["audit", "explain"],
    "workflows.browsing": ["cases", "log", "scenes", "show", "trials"],
    "workflows.building": ["build"],
    "workflows.forgetting": ["forget", "purge", "verify_log"],
    "workflows.integrity": ["check"],
    "workflows.planning": ["plan"],
    "workflows.refreshing": ["refresh"],
    "workflows.reviewing": ["export_review", "review_status"],
    "workflows.ruling": ["import_review"],
    "workflows.running": ["resume", "run"],
    "workflows.scoring": ["Result", "compare", "report", "score"],
    "workflows.signing": ["keygen", "sign", "verify"],
    "workflows.starting": ["draft", "init"],
    "workflows.story": ["demo"],
    "workflows.workspace": ["Study"],
}
__all__ = [
    "Case", "InputError", "Result", "Study", "Tools", "adopt", "audit", "build", "cases", "check", "compare", "demo",
    "draft", "explain", "export_review", "forget", "import_review", "init", "keygen", "log", "plan", "purge", "refresh",
    "report", "resume", "review_status", "run", "scenes", "score", "show", "sign", "trials", "verify", "verify_log",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("casereplay")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"casereplay.{module}"), name)
        raise AttributeError(f"module 'casereplay' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
