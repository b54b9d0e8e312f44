from datetime import timedelta

import pytest

from planner.sources import dag_code
from planner.sources.code_values import FUNCTION, HIDDEN

HOUR = timedelta(hours=1)


def delta_in(code, task_id="wait", default_args=(), name="execution_delta"):
    code = dag_code.parse(code.replace("Sensor(", "ExternalTaskSensor("))
    return code.arguments_of("d", task_id, ["ExternalTaskSensor"], default_args).get(name)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("Sensor(task_id='wait')", None),
        ("Sensor(task_id='wait', execution_delta=datetime.timedelta(0, 3600))", HOUR),
        ("Sensor(task_id='wait', execution_delta=-pendulum.duration(minutes=2 * 30))", -HOUR),
        ("from datetime import timedelta as td\nLAG = td(hours=1)\nSensor(task_id='wait', execution_delta=LAG)", HOUR),
        ("from x import ExternalTaskSensor as Wait\nWait(task_id='wait')", None),
        ("with DAG('e'): Sensor(task_id='wait', execution_delta=x)\nwith DAG('d'): Sensor(task_id='wait')", None),
        ("@dag\ndef e(): Sensor(task_id='wait', execution_delta=x)\n@dag()\ndef d(): Sensor(task_id='wait')", None),
        ("e = DAG('e')\nSensor(task_id='wait', dag=e)", HIDDEN),
        ("for n in names: Sensor(task_id=f'w{n}', execution_delta=timedelta(hours=1))", HOUR),
        ("for n in names: Sensor(task_id=f'other_{n}')", HIDDEN),
        ("Sensor(task_id='wait')\nSensor(task_id=name, execution_delta=timedelta(1))", HIDDEN),
        ("make_sensor(task_id='wait')", HIDDEN),
        ("Sensor(task_id='wait', **options)", HIDDEN),
        ("lag = timedelta(1)\nif x: lag = timedelta(2)\nSensor(task_id='wait', execution_delta=lag)", HIDDEN),
        ("lag = timedelta(1)\ndef f(lag): Sensor(task_id='wait', execution_delta=lag)", HIDDEN),
        ("Sensor(task_id='wait', execution_delta=timedelta(hours=n))", HIDDEN),
        ("Sensor(task_id='wait', execution_delta=timedelta(days=1e300))", HIDDEN),
        ("Sensor(task_id='wait', execution_delta=pendulum.duration(months=1))", HIDDEN),
        ("a = b\nb = a\nSensor(task_id='wait', execution_delta=a)", HIDDEN),
        ("args = {'execution_delta': x}\nSensor(task_id='wait')", HIDDEN),
        ("args = dict(execution_delta=x)\nSensor(task_id='wait')", HIDDEN),
        ("s = Sensor(task_id='wait')\ns.execution_delta = x", HIDDEN),
        ("with TaskGroup('g', default_args=shared): Sensor(task_id='wait')", HIDDEN),
    ],
)
def test_a_delta_is_known_only_if_the_file_leaves_no_doubt(code, expected):
    assert delta_in(code) == expected


def test_default_args_from_another_file_may_hold_a_delta_unless_airflow_shows_them():
    code = "with DAG('d', default_args=shared): Sensor(task_id='wait')"
    assert delta_in(code, default_args=None) is HIDDEN
    assert delta_in(code, default_args={"execution_delta"}) is HIDDEN
    assert delta_in(code, default_args={"owner"}) is None


def test_groups_functions_and_states():
    code = "def latest(date): ...\nSensor(task_id='wait', execution_date_fn=latest, failed_states=[State.FAILED])"
    assert delta_in(code, "group.wait", name="execution_date_fn") is FUNCTION
    assert delta_in(code, "group.wait", name="failed_states") == ["failed"]


def test_a_target_may_be_the_id_of_a_dag_or_task_in_the_same_file():
    code = "with DAG('up') as up: last = Op(task_id='last')\n"
    code += "Sensor(task_id='wait', external_dag_id=up.dag_id, external_task_id=last.task_id)"
    assert [delta_in(code, name=name) for name in ("external_dag_id", "external_task_id")] == ["up", "last"]
    assert delta_in(code.replace("as up", "as up, TaskGroup('g')"), name="external_task_id") is HIDDEN


def test_a_subclass_with_methods_is_not_taken_for_its_base():
    code = dag_code.parse("class A(Base): pass\nclass B(A):\n  def __init__(self): ...\nclass C(Imported): pass")
    assert [code.only_renames(name, ["Base"]) for name in "ABCD"] == [True, False, False, False]


@pytest.mark.parametrize("source", ["def (", "\0", "(" * 500, "x = " + "1+" * 5000 + "1", None])
def test_a_file_that_does_not_parse_tells_nothing(source):
    assert dag_code.parse(source) is None
