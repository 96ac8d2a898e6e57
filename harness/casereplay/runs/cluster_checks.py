"""`run --cluster`: what a cluster cannot do, and what may not be sent to one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from casereplay.agents.plan import AgentPlan
from casereplay.case_sets.build import PreparedStudy
from casereplay.case_sets.linked_cases import export_files
from casereplay.case_sets.workspace import Study
from casereplay.model.errors import InputError, missing_extra
from casereplay.model.run import Progress, SandboxKind
from casereplay.model.words import listed
from casereplay.replay.runner import TrialRunner
from casereplay.replay.setup import DOCUMENT, WorkerSetup
from casereplay.runs.data_protection import check_destination, is_this_machine
from casereplay.study.load import StudyFile


class ClusterOptions(NamedTuple):
    address: str
    private: tuple[Path, ...]
    """The files and folders that hold answers, or more than a scene does."""


def plan_cluster(
    study: Study,
    prepared: PreparedStudy,
    plan: AgentPlan,
    sandbox: SandboxKind,
    address: str | None,
    warn: Callable[[str], object],
) -> ClusterOptions | None:
    """Nothing is connected to yet."""
    if address is None:
        return None
    try:
        from casereplay.replay.cluster.scheduler import check_address, host_of
    except ImportError:
        raise missing_extra("--cluster", "cluster") from None
    check_address(address)
    here = "Leave out --cluster, and raise --concurrency."
    if plan.agent.http:
        raise InputError(f"{plan.place}: a service does its own work, and calls one gateway: this machine's.", here)
    if plan.agent.image:
        raise InputError(f"{plan.place}: an image's containers run on this machine's engine, not on a cluster.", here)
    if sandbox == "container":
        mend = "Leave out --cluster; or, for a new run, add --sandbox embedded."
        raise InputError("The container sandbox is on this machine, where no cluster can reach it.", mend)
    check_destination(file := prepared.study, host_of(address), "--cluster")
    if not (address.startswith("tls://") or is_this_machine(host_of(address))):
        warn(f"Cases go to {address} unencrypted, and anyone who can reach it can run code there. Use tls://.")
    documents = prepared.census.documents.keys() - {plan.agent.brief}
    exports = (file.folder / name for name in (*export_files(file), *documents))
    return ClusterOptions(address, (study.file, study.outputs / "runs", study.store_file, *exports))


def cluster_pool(
    cluster: ClusterOptions, study: StudyFile, setup: WorkerSetup, concurrency: int, progress: Progress
) -> TrialRunner:
    from casereplay.replay.cluster.code_package import code_of, pack
    from casereplay.replay.cluster.pool import ClusterPool

    names = code_of(setup, [rule.python for rule in study.settings.rules.values() if rule.python])
    private = {path.resolve() for path in cluster.private}
    if found := [n for n in names if private & {(path := (study.folder / n).resolve()), *path.parents}]:
        problem = f"{setup.plan.place}: the agent's code takes in {listed(found, most=5)}, which no worker may be sent."
        raise InputError(
            problem, "Narrow its `code` or its command, to leave out the study, its exports and its store."
        )
    if setup.file_rules and study.settings.protect.is_on:
        # A document's name may tell of a person.
        others = {name: what for name, what in setup.file_rules.private.items() if what != DOCUMENT}
        setup = setup.model_copy(update={"file_rules": setup.file_rules.model_copy(update={"private": others})})
    parcel = pack(setup, names)
    progress(f"Connecting to {cluster.address}", 0, 1)
    return ClusterPool(cluster.address, parcel, concurrency, partial(check_destination, study, asker="--cluster"))
