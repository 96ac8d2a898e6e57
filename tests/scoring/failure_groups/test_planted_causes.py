import random

import pytest

from casereplay.model.base import compact, digest
from casereplay.model.scene import Chunk
from casereplay.scoring import failure_groups
from casereplay.scoring.failure_groups.candidates import list_candidates
from casereplay.scoring.failure_groups.measurements import TaggedScene, take_all_measures
from tests.scoring.failure_groups.scenery import TABLES, Scenery, shop

CAUSES = {
    "channel = 'shop''s till'": "“shop's till” as the channel",
    "channel is null": "a blank channel",
    "amount >= 500": "amount of 500 or more",
    "message like '%broken!%'": "the word “broken” in the message",
    "due_on > :today": "due on still to come",
    "amount > (select refund_limit from account)": "amount at or above the refund limit in account",
    "(select count(*) from refunds) = 0": "no refunds",
    "'fraud' in (select reason from refunds)": "1 or more refunds with “fraud” as the reason",
    "(select count(*) from refunds where days_between(paid_at, :now) between 0 and 29) > 1":
        "2 or more refunds in the last 30 days",
    "is_gift and (select tier from account) = 'gold'": "“yes” as the is gift, and “gold” as the tier in account",
}  # fmt: skip


@pytest.fixture(scope="module")
def scenery():
    return shop(400)


@pytest.fixture(scope="module")
def planted(scenery):
    return dict(zip(CAUSES, scenery.selected(*(f"select {cause} from request" for cause in CAUSES)), strict=True))


@pytest.mark.parametrize("cause", CAUSES)
def test_a_planted_cause_is_found_and_put_in_words(scenery, planted, cause):
    failed = planted[cause]
    [group] = scenery.found(failed)
    assert set(group.cases) == failed
    assert group.sentence == f"{len(failed)} of {len(failed)} failures had {CAUSES[cause]}; none of the passes did."


def noisy(scenery, caused, seed):
    draw = random.Random(seed)
    return {scene.id for scene in scenery.scenes if draw.random() < (0.85 if scene.id in caused else 0.03)}


@pytest.mark.parametrize("seed", range(3))
def test_two_causes_are_told_apart_through_noise(scenery, planted, seed):
    causes = planted["channel is null"], planted["message like '%broken!%'"]
    failed = noisy(scenery, causes[0] | causes[1], seed)
    found = {group.cases: group.share_of_passes for group in scenery.found(failed)}
    assert found == {tuple(sorted(c & failed)): len(c - failed) / (400 - len(failed)) for c in causes}


def test_three_terms_are_used_where_each_is_needed():
    scenery = shop(1_000)
    [failed] = scenery.selected("select is_gift and amount >= 300 and tier = 'gold' from request, account")
    [group] = scenery.found(failed)
    assert scenery.selected(group.when) == [failed]


def test_a_tag_is_a_condition_with_no_sql(scenery):
    [group] = scenery.found({case for case, tags in scenery.tags.items() if tags})
    assert group.name == "The tag “vulnerable”"
    assert group.when is None


def test_an_id_or_a_name_is_no_condition_even_where_it_would_fit(scenery):
    assert scenery.found({scene.id for scene in scenery.scenes if scene.request["order_id"] < 40}) == ()


def test_the_sql_of_every_candidate_selects_the_cases_that_it_was_counted_on():
    scenery = shop(70)
    readings = take_all_measures([TaggedScene(scene, ()) for scene in scenery.scenes], scenery.chunks.__getitem__)
    terms = list_candidates(readings)
    counted = [{scene.id for n, scene in enumerate(scenery.scenes) if met >> n & 1} for met in terms]
    assert {term.measure.kind for term in terms.values()} == {"values", "words", "count", "highest", "total", "age"}
    assert scenery.selected(*(term.sql for term in terms.values())) == counted


def test_a_sampled_run_counts_every_failure_and_says_that_the_passes_are_a_sample(scenery, planted, monkeypatch):
    monkeypatch.setattr(failure_groups, "SEARCHED_FAILURES", 40)
    monkeypatch.setattr(failure_groups, "SEARCHED_PASSES", 60)
    monkeypatch.setattr(failure_groups, "_PAGE_SIZE", 7)
    failed = planted["(select count(*) from refunds) = 0"]
    [group] = found = scenery.found(failed)
    assert set(group.cases) == failed
    assert group.sentence.endswith(f"of {len(failed)} failures had no refunds; none of a sample of 60 passes did.")
    failed = noisy(scenery, failed, 0)
    assert scenery.found(failed) == scenery.found(failed, reversed) != found


@pytest.mark.parametrize("all_fail", [True, False])
def test_no_chunk_is_read_unless_some_fail_and_some_pass(scenery, all_fail):
    unreadable = Scenery()
    unreadable.scenes, unreadable.tags = scenery.scenes, scenery.tags
    assert unreadable.found(set(scenery.tags) if all_fail else set()) == ()


def test_a_case_from_a_version_with_other_tables_and_columns_reads_as_empty():
    scenery = shop(200)
    text = compact({"columns": {"paid_at": "text"}, "rows": [["last Tuesday"]]})
    scenery.chunks[digest(text)] = Chunk(text)
    old = {"request": {}, "request_columns": {}, "tables": {"refunds": digest(text)}}
    scenery.scenes[0] = scenery.scenes[0].model_copy(update=old)
    [group] = scenery.found({scene.id for scene in scenery.scenes if scene.request.get("channel") == "app"})
    assert group.name == "“app” as the channel"


def test_a_table_too_large_to_search_is_left_out_and_the_rest_is_searched(scenery, planted, monkeypatch):
    monkeypatch.setattr("casereplay.scoring.failure_groups.measurements._MOST_CELLS", 4_000)
    many = Chunk(compact({"columns": TABLES["refunds"], "rows": [[None] * 3] * 2_000}))
    monkeypatch.setitem(scenery.chunks, scenery.scenes[0].tables["refunds"], many)
    [group] = scenery.found(planted["(select count(*) from refunds) = 0"] | planted["channel is null"])
    assert group.name == "A blank channel"


def test_a_large_table_that_scenes_share_is_left_out_unread(scenery):
    unreadable = Chunk("?" * 500_001)
    cases = [
        TaggedScene(s.model_copy(update={"tables": s.tables | {"fees": "shared"}}), ()) for s in scenery.scenes[:9]
    ]
    readings = take_all_measures(cases, (scenery.chunks | {"shared": unreadable}).__getitem__)
    assert {measure.table for measure in readings} == {"request", *scenery.scenes[0].tables}
