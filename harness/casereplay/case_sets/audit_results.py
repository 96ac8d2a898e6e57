"""Records the results of the full audit for leaks in a census.

The census also keeps a digest of the inputs that were audited, so that the same inputs are not audited twice.
"""

from collections.abc import Sequence

from casereplay.model.base import Digest
from casereplay.model.leaks import AuditFindings
from casereplay.model.run import Census
from casereplay.store import casesets
from casereplay.store.database import Store


def reuse_earlier_audit(census: Census, inputs: Digest, store: Store) -> Census:
    """Returns the census with the latest build's findings, if that build audited the same inputs.

    The audit does not read rulings, so a new ruling needs no new audit.
    """
    latest = casesets.caseset(store)
    if latest is None or latest.census.audited_inputs != inputs:
        return census
    audit = {"suspects": latest.census.suspects, "not_checked": latest.census.not_checked, "audited_inputs": inputs}
    return census.model_copy(update=audit)


def record_new_audit(
    census: Census, inputs: Digest, findings: AuditFindings, earlier_columns: Sequence[dict[str, Digest]]
) -> Census:
    """Returns the census with the suspected leaks that an audit has just found.

    `earlier_columns` has the digests that the columns of static tables had in earlier versions.
    """
    # This imports polars, which is slow to import.
    from casereplay.leaks.checks import find_changed_static_columns, one_leak_per_place

    changed_columns = find_changed_static_columns(census.static_columns, earlier_columns)
    leaks = one_leak_per_place([*census.leaks, *findings.suspects, *changed_columns])
    suspects = tuple(leak for leak in leaks if leak.certainty == "suspect")
    audit = {"suspects": suspects, "not_checked": findings.not_checked, "audited_inputs": inputs}
    return census.model_copy(update=audit)
