"""The `adopt` command, which lets a study that was renamed or moved keep its store."""

from casereplay.case_sets.case_match import USE_OWN_STORE, CaseMatch, match_cases
from casereplay.case_sets.workspace import Study
from casereplay.model.errors import InputError
from casereplay.model.words import quoted
from casereplay.store import log


def adopt(study: Study) -> log.LogEntry:
    """Records that the store belongs to this study, under its present name and at its present place."""
    study_file = study.load(needs_cases=False)
    with study.open_any_store() as store:
        if not (store.exists() and log.bodies(store)):
            raise InputError(f"There is no store at {store.name}.", "Check --study and --store.")
        if match_cases(store, study_file) is CaseMatch.OTHER:
            problem = f"The store {store.name} has other cases under the ids of {study.file}, so it is another study's."
            raise InputError(problem, USE_OWN_STORE)
        store.newcomer = study.guard(store).identify(study_file)
        summary = f"The store now belongs to {quoted(study_file.settings.name)} at {study.file}"
        return log.record(store, "adopt", summary, {})
