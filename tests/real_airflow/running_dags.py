"""DAGs for a really running Airflow 3: waits, triggers, assets and branches, both stuck and healthy.

The pools `gate`, `turnstile` and `door` have one slot each, and `retired` does not exist.
"""

import os
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Asset, task

START = datetime(2025, 1, 1, tzinfo=UTC)
# Airflow runs the latest tick at once. The test picks an hour that is far off, so that no other tick comes.
HOUR = os.environ["HOUR_OF_RUNS"]
ON_THE_HOUR = {"schedule": f"0 {HOUR} * * *", "start_date": START}
AT_HALF_PAST = {"schedule": f"30 {HOUR} * * *", "start_date": START}
orders, refunds = Asset("orders"), Asset("refunds")


def work(task_id, seconds=0, **arguments):
    return BashOperator(task_id=task_id, bash_command=f"sleep {seconds}", **arguments)


# A parent keeps the slot that its child needs.
with DAG("greedy_parent", **ON_THE_HOUR):
    TriggerDagRunOperator(
        task_id="run", trigger_dag_id="starved_child", wait_for_completion=True, poke_interval=10, pool="gate"
    )
with DAG("starved_child", schedule=None):
    work("work", pool="gate")

# This one gives its slot back while it waits.
with DAG("deferring_parent", **ON_THE_HOUR):
    TriggerDagRunOperator(
        task_id="run",
        trigger_dag_id="fed_child",
        wait_for_completion=True,
        deferrable=True,
        poke_interval=3,
        pool="door",
    )
with DAG("fed_child", schedule=None):
    work("work", pool="door")

with DAG("ledger", **ON_THE_HOUR):
    work("prepare", 3) >> work("close", pool="turnstile")

# A sensor keeps the slot that the awaited task needs.
with DAG("greedy_sensor", **ON_THE_HOUR):
    wait = ExternalTaskSensor(
        task_id="wait", external_dag_id="ledger", external_task_id="close", poke_interval=10, pool="turnstile"
    )
    wait >> work("use")

with DAG("misspelt", **ON_THE_HOUR):
    ExternalTaskSensor(task_id="wait", external_dag_id="legder", mode="reschedule", poke_interval=900) >> work("use")

with DAG("no_delta", **AT_HALF_PAST):
    wait = ExternalTaskSensor(
        task_id="wait", external_dag_id="ledger", external_task_id="prepare", deferrable=True, poke_interval=5
    )
    wait >> work("use")

with DAG("right_delta", **AT_HALF_PAST):
    wait = ExternalTaskSensor(
        task_id="wait",
        external_dag_id="ledger",
        external_task_id="prepare",
        execution_delta=timedelta(minutes=30),
        mode="reschedule",
        poke_interval=15,
    )
    wait >> EmptyOperator(task_id="use")

with DAG("shop", **ON_THE_HOUR):
    work("sell", outlets=[orders])
    work("refund", pool="retired", outlets=[refunds])
with DAG("needs_both", schedule=orders & refunds):
    work("report")
with DAG("needs_either", schedule=orders | refunds):
    work("report")


@task.branch
def choose(arm):
    return arm


for dag_id, arm in (("takes_new_arm", "new"), ("takes_old_arm", "old")):
    with DAG(dag_id, **ON_THE_HOUR):
        join = EmptyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
        choose(arm) >> [EmptyOperator(task_id="new"), work("old", pool="retired")] >> join
