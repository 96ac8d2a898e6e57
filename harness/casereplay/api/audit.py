"""`audit` and `show --explain`. Both read the exports afresh."""

from collections.abc import Iterator
from datetime import datetime

from casereplay.answers.keys import AnswerKey
from casereplay.case_sets.build import ExportReader, commit, prepare, sift
from casereplay.case_sets.queries import SceneView, choose_cases, scenes_and_keys
from casereplay.case_sets.study_checks import check_plants
from casereplay.case_sets.workspace import Study
from casereplay.leaks.explain import TableExplanation, explain_table
from casereplay.leaks.gaps import gaps
from casereplay.leaks.personal import PersonalData, personal_data
from casereplay.leaks.trivial import trivial_agents
from casereplay.model.base import Frozen
from casereplay.model.leaks import AcceptedLeak, Leak, Predictor, RecordGap
from casereplay.model.policy import Verdict, worst
from casereplay.model.run import Progress, silent
from casereplay.model.scene import Scene
from casereplay.model.words import quoted
from casereplay.records.values import rows_of
from casereplay.runs.run_scorer import assessor
from casereplay.scoring.perfect_rows import PerfectRows
from casereplay.scoring.weights import Weights
from casereplay.store import casesets
from casereplay.study.load import fold
from casereplay.user_code.loader import prints_to_stderr

_MOST_CONSTANTS = 10


class Audit(Frozen):
    leaks: tuple[Leak, ...]
    accepted: tuple[AcceptedLeak, ...]
    gaps: tuple[RecordGap, ...]
    screen: tuple[Predictor, ...]
    """Everything that an agent is shown, with the strongest predictor of the outcome first."""
    not_checked: tuple[str, ...]
    personal_data: tuple[PersonalData, ...]
    """What is left unprotected."""
    trivial_agents: dict[str, Verdict]
    trivial_gates: dict[str, dict[str, Verdict]]
    """The same agents, gate by gate."""
    cases: int
    warnings: tuple[str, ...]


class Explanation(SceneView):
    hidden_columns: tuple[str, ...]
    """Of the case source."""
    explanation: dict[str, TableExplanation]


def audit(study: Study, *, progress: Progress = silent) -> Audit:
    """Builds, looks for leaks and gaps, and tries trivial agents against the gates."""
    file = study.load()
    with study.open_store() as store:
        reader = ExportReader(file, store, progress)
    past = reader.past
    with study.open_store() as store, assessor(prepare(file, store, progress, reader=reader, audited=True)) as judge:
        caseset, _ = commit(judge.prepared, store)
        found = [*caseset.census.leaks, *(caseset.census.suspects or ())]

        def counted() -> Iterator[tuple[Scene, AnswerKey]]:
            for done, pair in enumerate(scenes_and_keys(store, caseset.version), start=1):
                yield pair
                progress("Trying trivial agents", done, caseset.cases)

        gated = (*file.policy.labels("refusal"), *file.policy.labels("escalation"))
        labels = [x for n, x in enumerate(caseset.census.outcomes) if n < _MOST_CONSTANTS or x in gated]
        plants = judge.standard.plants(store, caseset)
        rulebook = judge.standard.rulebook(plants.chunk, judge.prepared.reads)
        check_plants(file, plants, rulebook)
        # These agents call no tool, so they would see a plant only in the request.
        planted = {plant.scene.id for plant in plants if plant.in_request}
        weights = Weights(caseset.census.sampling(), casesets.members(store, caseset.version))
        perfect = PerfectRows(file.policy, rulebook, weights, planted)
        with prints_to_stderr():
            trivial = trivial_agents(counted(), labels, policy=file.policy, rulebook=rulebook, perfect=perfect)
    leaks, accepted = sift(found, file)
    idle = [one.where for one in file.settings.audit.accept if fold(one.where) not in {fold(a.where) for a in accepted}]
    return Audit(
        leaks=leaks,
        accepted=accepted,
        gaps=tuple(gaps(past)),
        screen=reader.findings.screen,
        not_checked=caseset.census.not_checked,
        personal_data=() if file.settings.data_protection == "invented" else tuple(personal_data(past)),
        trivial_agents={name: worst(at.values() or [Verdict.INSUFFICIENT]) for name, at in trivial.items()},
        trivial_gates=trivial,
        cases=caseset.cases,
        warnings=(
            *judge.prepared.warnings(),
            *(f"`audit.accept` names {quoted(x)}, where nothing is found." for x in idle),
        ),
    )


def explain(study: Study, case: str, *, progress: Progress = silent) -> Explanation:
    """A scene as today's exports give it, with the rows left out and why. It holds the future: show it to no agent."""
    file = study.load()
    with study.open_store() as store:
        casesets.refuse_forgotten(store, [case], "Choose another case.")
        past = ExportReader(file, store, progress).past
    ids = past.cases.rows["id"].to_list()
    index = ids.index(choose_cases(ids, [case])[0])
    request = past.cases.source.typed(past.study.settings.cases.show, past.cases.rows["arrives"].slice(index, 1))
    tables = {name: explain_table(past, name, index) for name in past.tables}
    return Explanation(
        id=case,
        now=datetime.fromisoformat(past.cases.rows["now"][index]),
        request=rows_of(request, 1)[0],
        tables={name: rows for name, (rows, _) in tables.items()},
        follow_ups=tuple(past.follow_ups.get(case, ())),
        hidden_columns=tuple(name for name in past.cases.source.names if fold(name) not in map(fold, request)),
        explanation={name: story for name, (_, story) in tables.items()},
    )
