"""depends_on_past and wait_for_downstream."""

from tests.helpers import ceiling, dag, flagged, reviewed, task

BACKFILL = [{"dag_id": "d", "max_active_runs": 10}]


def test_one_run_at_a_time_whatever_the_backfill():
    result = reviewed(dag("d", task("t", map_count=3, depends_on_past=True)), backfills=BACKFILL)
    assert ceiling(result, "d/t") == (3, "depends_on_past")
    assert result.load.demand(result.load.tasks) == 3
    assert sum(result.load.burst(result.load.tasks).values()) == 3


def test_wait_for_downstream_holds_the_children_too():
    def pair(**fields):
        tasks = task("a", duration="40m", **fields), task("b", "a", duration="40m")
        return reviewed(dag("d", *tasks, schedule="@hourly"), backfills=BACKFILL)

    loose, tight = pair(depends_on_past=True), pair(wait_for_downstream=True)
    assert (flagged(loose, "overloaded"), flagged(tight, "overloaded")) == ([], ["d/a"])
    assert (loose.load.demand(loose.load.tasks[1:]), tight.load.demand(tight.load.tasks[1:])) == (12, 1)


def test_a_task_that_awaits_input_frees_its_pool_and_keeps_its_cap():
    def overloaded(**fields):
        approval = task("t", sensor="awaiting_input", pool="p", duration="3h", **fields)
        return flagged(reviewed(dag("d", approval, schedule="@hourly"), pools={"p": 1}), "overloaded")

    assert overloaded() == []
    assert overloaded(max_active_tis_per_dag=2) == ["d/t"]


def test_airflow_3_does_not_order_the_runs_that_assets_start():
    def most_at_once(version):
        consumer = dag("d", task("t", depends_on_past=True), schedule="Asset", assets="orders", max_active_runs=4)
        return ceiling(reviewed(consumer, version=version), "d/t")

    assert most_at_once("2.11") == (1, "depends_on_past")
    assert most_at_once("3.4") == (4, "max_active_runs")
