"""Waits, triggers, assets, branches and widths in their many spellings. Airflow 2.11, 3.1 and 3.4 all load this."""

from datetime import UTC, datetime, timedelta

import airflow
from airflow.timetables.trigger import CronTriggerTimetable

VERSION = tuple(int(number) for number in airflow.__version__.split(".")[:2])
if VERSION >= (3, 0):
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.latest_only import LatestOnlyOperator
    from airflow.providers.standard.operators.python import BranchPythonOperator, ShortCircuitOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
    from airflow.sdk import DAG, Asset, AssetAlias, TaskGroup, task, task_group
    from airflow.timetables.assets import AssetOrTimeSchedule
else:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.datasets import DatasetAlias as AssetAlias
    from airflow.decorators import task, task_group
    from airflow.operators.bash import BashOperator
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.latest_only import LatestOnlyOperator
    from airflow.operators.python import BranchPythonOperator, ShortCircuitOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
    from airflow.timetables.datasets import DatasetOrTimeSchedule as AssetOrTimeSchedule
    from airflow.utils.task_group import TaskGroup

START = datetime(2026, 1, 1, tzinfo=UTC)


def step(name, **options):
    return BashOperator(task_id=name, bash_command="true", **options)


def wait(name, **options):
    return ExternalTaskSensor(task_id=name, external_dag_id="source", **options)


class Gate(ExternalTaskSensor):
    pass


class Chooser(BranchPythonOperator):
    pass


class Brake(ShortCircuitOperator):
    pass


with DAG("source", schedule="0 6 * * *", start_date=START, catchup=False):
    step("extract") >> step("load")
    with TaskGroup("publish"):
        step("one") >> step("two")
    with TaskGroup("bare", prefix_group_id=False):
        step("three")
    ExternalTaskMarker(task_id="marker", external_dag_id="waits", external_task_id="same_date")

with DAG("child", schedule=None, start_date=START):
    step("work")

with DAG("waits", schedule="30 6 * * *", start_date=START, catchup=False):
    half_an_hour = timedelta(minutes=30)
    ExternalTaskSensor(task_id="same_date", external_dag_id="source", external_task_id="load")
    ExternalTaskSensor(
        task_id="delta", external_dag_id="source", external_task_id="load", execution_delta=half_an_hour, timeout=900
    )
    ExternalTaskSensor(
        task_id="function",
        external_dag_id="source",
        external_task_id="load",
        execution_date_fn=lambda date: date - half_an_hour,
    )
    ExternalTaskSensor(
        task_id="several", external_dag_id="source", external_task_ids=["extract", "load"], mode="reschedule"
    )
    ExternalTaskSensor(task_id="group", external_dag_id="source", external_task_group_id="publish")
    ExternalTaskSensor(task_id="bare_group", external_dag_id="source", external_task_group_id="bare")
    ExternalTaskSensor(task_id="whole", external_dag_id="source", deferrable=True)
    ExternalTaskSensor(
        task_id="deferred_delta",
        external_dag_id="source",
        external_task_id="load",
        execution_delta=half_an_hour,
        deferrable=True,
    )
    ExternalTaskSensor(task_id="templated", external_dag_id="{{ params.dag }}", params={"dag": "source"})
    ExternalTaskSensor(
        task_id="templated_task",
        external_dag_id="source",
        external_task_id="{{ params.name }}",
        params={"name": "load"},
    )
    ExternalTaskSensor(
        task_id="fails", external_dag_id="source", external_task_id="load", failed_states=["failed", "upstream_failed"]
    )
    ExternalTaskSensor(
        task_id="proceeds", external_dag_id="source", external_task_id="load", allowed_states=["success", "failed"]
    )
    ExternalTaskSensor(
        task_id="soft", external_dag_id="source", external_task_id="load", failed_states=["failed"], soft_fail=True
    )
    Gate(task_id="subclass", external_dag_id="source", external_task_id="load")
    wait("by_helper", external_task_id="load", execution_delta=half_an_hour)
    ExternalTaskSensor.partial(task_id="mapped", external_dag_id="source", execution_delta=half_an_hour).expand(
        external_task_id=["extract", "load"]
    )

with DAG("triggers", schedule=None, start_date=START):
    TriggerDagRunOperator(task_id="and_forget", trigger_dag_id="child")
    TriggerDagRunOperator(task_id="and_wait", trigger_dag_id="child", wait_for_completion=True)
    TriggerDagRunOperator(task_id="and_defer", trigger_dag_id="child", wait_for_completion=True, deferrable=True)
    TriggerDagRunOperator(task_id="deferrable_only", trigger_dag_id="child", deferrable=True)
    TriggerDagRunOperator(
        task_id="whatever_happens",
        trigger_dag_id="child",
        wait_for_completion=True,
        allowed_states=["success", "failed"],
        failed_states=[],
    )
    TriggerDagRunOperator(task_id="templated", trigger_dag_id="{{ params.dag }}", params={"dag": "child"})
    TriggerDagRunOperator.partial(task_id="mapped", trigger_dag_id="child").expand(conf=[{"n": 1}, {"n": 2}])

orders = Asset(name="orders", uri="s3://shop/orders") if VERSION >= (3, 0) else Asset("s3://shop/orders")
fx, rates, latest = Asset("fx"), Asset("rates"), AssetAlias("latest")
with DAG("producer", schedule="@daily", start_date=START, catchup=False):
    step("orders", outlets=[orders])
    step("money", outlets=[fx, rates])
    step("alias", outlets=[latest])
    BashOperator.partial(task_id="mapped", outlets=[fx]).expand(bash_command=["true", "true"])

hourly = CronTriggerTimetable("0 * * * *", timezone="UTC")
schedules = {
    "on_all": [orders, fx],
    "on_condition": orders & (fx | rates),
    "on_alias": [latest],
    "on_asset_or_time": AssetOrTimeSchedule(timetable=hourly, **{"assets" if VERSION >= (3, 0) else "datasets": [fx]}),
}
if VERSION >= (3, 0):
    schedules["on_references"] = Asset.ref(name="fx") | Asset.ref(uri="s3://shop/orders")
if VERSION >= (3, 4):
    from airflow.sdk import AssetAndTimeSchedule, PartitionedAssetTimetable
    from airflow.sdk.definitions.timetables.assets import AssetTriggeredTimetable

    schedules["on_asset_and_time"] = AssetAndTimeSchedule(timetable=hourly, assets=[fx])
    schedules["on_partitions"] = PartitionedAssetTimetable(assets=fx)
    schedules["on_batches"] = AssetTriggeredTimetable(assets=fx, batch_asset_events=True)
for name, schedule in schedules.items():
    with DAG(name, schedule=schedule, start_date=START, catchup=False) as globals()[name]:
        step("work")

with DAG("branches", schedule="@daily", start_date=START, catchup=False):
    choosers = [
        BranchPythonOperator(task_id="operator", python_callable=str),
        task.branch(task_id="decorated")(lambda: None)(),
        Chooser(task_id="subclass", python_callable=str),
        LatestOnlyOperator(task_id="latest_only"),
        ShortCircuitOperator(task_id="short", python_callable=bool),
        ShortCircuitOperator(task_id="short_children", python_callable=bool, ignore_downstream_trigger_rules=False),
        task.short_circuit(task_id="short_decorated")(lambda: True)(),
        Brake(task_id="short_subclass", python_callable=bool),
    ]
    for number, chooser in enumerate(choosers):
        chooser >> [step(f"left{number}"), step(f"right{number}")]

with DAG("order", schedule="@daily", start_date=START, catchup=False):
    step("past", depends_on_past=True) >> step("children", wait_for_downstream=True) >> EmptyOperator(task_id="end")

with DAG("widths", schedule=None, start_date=START):

    @task
    def work(x=0, y=0):
        return [x, y]

    @task_group
    def inner(x):
        work.override(task_id="deep")(x)

    @task_group
    def outer(x):
        work.override(task_id="member")(x)
        with TaskGroup("plain"):
            work.override(task_id="nested")(x)

    work.override(task_id="product").expand(x=[1, 2, 3], y=(1, 2))
    work.override(task_id="dict").expand(x={"a": 1, "b": 2, "c": 3})
    work.override(task_id="kwargs").expand_kwargs([{"x": 1}, {"x": 2}])
    work.override(task_id="unknown").expand(x=work.override(task_id="listing")(), y=[1, 2])
    outer.expand(x=[1, 2, 3, 4])
    inner.expand_kwargs([{"x": 1}, {"x": 2}, {"x": 3}])
    if VERSION >= (3, 4):

        @task_group
        def body():
            step("again")

        body.loop(max_iterations=20)
