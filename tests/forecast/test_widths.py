"""History teaches how a mapped task's width varies, and not only its widest run."""

import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from planner.cli.main import slotwise
from planner.forecast.changes import changed
from planner.forecast.options import PlanChange
from planner.plan.problems import BadInput
from tests.forecast.test_simulation import ONCE, forecast, minutes, plan_of
from tests.helpers import dag, document, flagged, reviewed, task
from tests.layers.site import Site
from tests.web.forms import submit

SPREAD = [{"count": 3, "share": 0.95}, {"count": 90, "share": 0.05}]
PLAN = document(dag("d", task("t", pool="p"), deadline="30m", **ONCE), pools={"p": 4}, name="p")


def history(widths):
    rows = ["dag_id,run_id,task_id,map_index,state,pool,queue,queued_at,started_at,ended_at"]
    for day, width in enumerate(widths):
        times = (datetime.fromtimestamp(1795000000 + day * 86400 + after, UTC).isoformat() for after in (0, 1, 301))
        ending = ",".join(times)
        rows += [f"d,r{day},t,{index},success,p,default,{ending}" for index in range(width)]
    return "\n".join(rows)


ONE_IN_TWENTY = history([3] * 7 + [90] + [3] * 12)


@pytest.fixture
def site(api):
    site = Site(api, "p")
    site.replace_with(PLAN)
    site.upload("attempts.csv", ONE_IN_TWENTY)
    return site


def widths(site):
    stored = site.get("tasks/d/t")
    return stored["map_count"], stored["map_spread"]


def test_one_wide_run_in_twenty_misses_one_deadline_in_twenty(tmp_path):
    (plan := tmp_path / "plan.json").write_text(json.dumps(PLAN))
    (attempts := tmp_path / "attempts.csv").write_text(ONE_IN_TWENTY)
    done = CliRunner().invoke(slotwise, ["forecast", str(plan), "--history", str(attempts), "--format", "json"])
    assert json.loads(done.stdout)["dags"][0]["miss_chance"] == pytest.approx(0.05, abs=0.015)


def test_the_spread_is_learnt_and_survives_an_export(site):
    assert widths(site) == (90, SPREAD)
    copy = Site(site.api, "copy")
    copy.replace_with(site.export() | {"name": "copy"})
    assert widths(copy) == (90, SPREAD)


@pytest.mark.parametrize("typed", [1, 8])
@pytest.mark.parametrize("entrance", ["api", "form"])
@pytest.mark.slow
def test_a_typed_width_holds_for_every_run_until_it_is_cleared(site, web, entrance, typed):
    if entrance == "api":
        site.type("tasks/d/t", map_count=typed)
    else:
        submit(web, f"{site.pages}/edit/task/?key=d/t", map_count=str(typed))
    assert widths(site) == (typed, None)
    site.type("tasks/d/t", map_count=None)
    assert widths(site) == (90, SPREAD)


def test_a_spread_typed_in_the_form_lies_over_the_learnt_one(site, web):
    submit(web, f"{site.pages}/edit/task/?key=d/t", **{"map_spread-1-count": "20"})
    site.upload("attempts.csv", history([3, 200]))
    assert widths(site) == (20, [SPREAD[0], {"count": 20, "share": 0.05}])


def test_saving_the_form_does_not_turn_a_learnt_spread_into_a_typed_one(site, web):
    submit(web, f"{site.pages}/edit/task/?key=d/t", retries="2")
    site.upload("attempts.csv", history([3] * 21 + [200]))
    assert (site.get("tasks/d/t")["retries"], widths(site)[0]) == (2, 200)


def test_many_widths_are_merged_but_keep_their_mean_and_their_widest(site):
    site.upload("attempts.csv", history(range(91, 171)))
    widest, spread = widths(site)
    assert (widest, spread[-1]["count"], len(spread) <= 30) == (170, 170, True)
    assert sum(width["count"] * width["share"] for width in spread) == pytest.approx(130.5, rel=0.02)


def test_load_over_time_follows_the_mean_and_a_peak_follows_the_widest():
    def findings(**fields):
        mapped = minutes("t", 10, pool="p", uses=["db"], **fields)
        hourly = dag("d", mapped, schedule="@hourly", max_active_runs=1)
        result = reviewed(hourly, pools={"p": 8}, dependencies=[{"name": "db", "max_concurrency": 5}])
        return bool(flagged(result, "overloaded")), bool(flagged(result, "dependency-overload"))

    assert findings(map_count=90) == (True, True)
    assert findings(map_spread=SPREAD) == (False, True)
    assert findings(map_count=3) == (False, False)


def test_a_scenario_scales_the_spread_or_replaces_it():
    plan = plan_of(dag("d", minutes("t", 5, map_spread=SPREAD)))
    (doubled,) = changed(plan, [PlanChange(kind="load", value=2)]).dags[0].tasks
    assert [(width.count, width.share) for width in doubled.widths] == [(6, 0.95), (180, 0.05)]
    (fixed,) = changed(plan, [PlanChange(kind="task", name="d/t", field="map_count", value=1)]).dags[0].tasks
    assert (fixed.map_count, fixed.widths) == (1, [])
    narrower = PlanChange(kind="task", name="d/t", field="map_spread", value=[{"count": 4, "share": 1}])
    assert changed(plan, [narrower]).dags[0].tasks[0].map_count == 4


def test_shares_must_add_up():
    with pytest.raises(BadInput, match=r"map_spread.*add up to 0.95"):
        forecast(dag("d", task("t", map_spread=SPREAD[:1])))
