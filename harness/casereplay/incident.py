"""The `incident` commands as functions: `from casereplay import incident`."""

from casereplay.workflows.incidents.checking import check
from casereplay.workflows.incidents.exporting import export
from casereplay.workflows.incidents.importing import amend, forget, import_trace
from casereplay.workflows.incidents.minimising import minimise
from casereplay.workflows.incidents.proving import prove
from casereplay.workflows.incidents.redacting import found_in, redact
from casereplay.workflows.incidents.reproducing import reproduce
from casereplay.workflows.incidents.sweeping import sweep
from casereplay.workflows.incidents.varying import whatif
from casereplay.workflows.incidents.viewing import show, summaries

__all__ = [
    "amend", "check", "export", "forget", "found_in", "import_trace", "minimise", "prove", "redact", "reproduce",
    "show", "summaries", "sweep", "whatif",
]  # fmt: skip
