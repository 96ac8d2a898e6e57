import random
import runpy
import shutil

import pytest

import casereplay
from casereplay.case_sets.queries import scenes_and_keys
from casereplay.scoring.failure_groups.candidates import list_candidates
from casereplay.scoring.failure_groups.measurements import TaggedScene, take_all_measures
from casereplay.scoring.failure_groups.search import find_conditions
from casereplay.store.blobs import chunk_reader
from tests.scoring.failure_groups.scenery import Scenery
from tests.support import ROOT

LENDER = ROOT / "casesets" / "lender"
AT_THE_LIMIT = "at least as many date changes in the last year as the max changes in policy"


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    folder = shutil.copytree(LENDER, tmp_path_factory.mktemp("groups") / "lender", ignore=shutil.ignore_patterns(".*"))
    study, scenery = casereplay.Study(folder / "casereplay.yaml"), Scenery()
    version = casereplay.build(study).version
    with study.open_store() as store:
        chunks = chunk_reader(store)
        for scene, key in scenes_and_keys(store, version):
            scenery.scenes.append(scene)
            scenery.tags[scene.id] = key.tags
            scenery.chunks |= {chunk: chunks(chunk) for chunk in scene.tables.values()}
    return scenery


def cases_of(*stories):
    """From the generator's own account of what it invented."""
    truth = runpy.run_path(LENDER / "generate.py")["Lender"]().truth
    return {case for case, facts in truth.items() if facts["story"] in stories}


def test_an_agent_that_never_reads_earlier_changes_fails_at_the_yearly_limit(lender):
    failed = cases_of("at the limit", "exception")
    top = lender.found(failed)[0]
    assert top.sentence.startswith(f"56 of 56 failures had {AT_THE_LIMIT}; ")
    [selected] = lender.selected(top.when)
    assert set(top.cases) == selected & failed
    assert top.share_of_passes == len(selected - failed) / (len(lender.scenes) - 56)


def test_eight_failures_are_enough_to_find_the_unwritten_exception(lender):
    failed = cases_of("exception")
    [group] = lender.found(failed)
    condition = f"“four-weekly” as the pay cycle in loans, and {AT_THE_LIMIT}"
    assert group.sentence == f"8 of 8 failures had {condition}; none of the passes did."
    assert lender.selected(group.when) == [failed]
    assert lender.found(failed, reversed) == (group,)


def test_failures_drawn_at_random_give_a_group_at_most_one_time_in_twenty(lender):
    cases = [TaggedScene(scene, lender.tags[scene.id]) for scene in lender.scenes]
    terms, draw = list_candidates(take_all_measures(cases, lender.chunks.__getitem__)), random.Random(0)
    draws = [draw.sample(range(len(cases)), failures) for failures in (3, 8, 25, 60, 250) * 30]
    assert (
        sum(bool(find_conditions(terms, sum(1 << n for n in failed), len(cases))) for failed in draws)
        <= len(draws) / 20
    )
