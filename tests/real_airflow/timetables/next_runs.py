"""Run by Airflow's Python: write the runs that each stored DAG's own timetable makes, as JSON."""

import json
import sys
import time

import airflow
import pendulum
from airflow.models.serialized_dag import SerializedDagModel
from airflow.timetables.base import TimeRestriction

IS_3 = airflow.__version__.startswith("3")


def runs_of(dag, restriction):
    last = None
    while True:
        before = last
        if IS_3:
            last = dag.timetable.next_dagrun_info_v2(last_dagrun_info=last, restriction=restriction)
        else:
            interval = last.data_interval if last else None
            last = dag.timetable.next_dagrun_info(last_automated_data_interval=interval, restriction=restriction)
        # Airflow 2 can give the same run for ever after the clocks change.
        if last is None or (before and last.run_after <= before.run_after):
            return
        yield last.run_after.timestamp(), last.logical_date.timestamp() if last.logical_date else None


def next_ten(dag, after):
    found = []
    restriction = dag._time_restriction
    if "Cron" in type(dag.timetable).__name__:  # Its coming runs do not depend on years of past ones.
        restriction = restriction._replace(catchup=False)
    for due, logical_date in runs_of(dag, restriction):
        if due >= after:
            found.append((due, logical_date))
        if len(found) == 10:
            break
    return found


def runs_between(dag, start, end):
    found = []
    for due, logical_date in runs_of(dag, TimeRestriction(pendulum.from_timestamp(start - 8 * 86400), None, True)):
        if due >= end:
            break
        if due >= start:
            found.append((due, logical_date))
    return found


def main(target, windows):
    after, dags = time.time() + 600, {}
    for dag_id, dag in SerializedDagModel.read_all_dags().items():
        kind = type(dag.timetable).__name__
        dags[dag_id] = {"timetable": kind}
        if kind != "ContinuousTimetable":
            dags[dag_id]["next"] = next_ten(dag, after)
            dags[dag_id]["windows"] = [runs_between(dag, start, end) for start, end in windows.get(dag_id, ())]
    with open(target, "w") as file:
        json.dump({"after": after, "dags": dags}, file)


main(sys.argv[1], json.loads(sys.argv[2]))
