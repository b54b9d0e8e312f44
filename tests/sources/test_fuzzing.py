"""Whatever a parser is given, it answers or refuses clearly. It never fails in any other way."""

import json
from contextlib import suppress
from functools import cache

import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from planner.plan.problems import BadInput
from planner.plan.read import read_plan
from planner.rules.review import review
from planner.triage.diagnosis import diagnose
from planner.triage.evidence import identified
from tests.helpers import DATA, FIVE_SLOTS
from tests.layers.site import serialized
from tests.sources.reading import imported
from tests.sources.test_no_false_alarms import START, WORKER
from tests.sources.test_tables import HEADER

HISTORY = f"{HEADER}\nd,r,t,-1,1,success,p,1,q,2027-01-01T00:00:00Z,2027-01-01T00:00:05Z,01/01/2027 00:01,\n"
FILES = [file.read_bytes() for file in sorted((DATA / "inputs").rglob("*.*")) if file.stat().st_size < 20_000]
FILES += [HISTORY.encode(), FIVE_SLOTS.encode(), b"dag_id,task_id,pool_slots,upstream,duration\nd,t,2,,5m\n"]
ROW = {"task_id": "t", "downstream_task_ids": ["u"], "retry_delay": {"__var": 5}, "partial_kwargs": {"pool": "p"}}
ROW |= {"_expand_input_attr": "given", "given": {"value": {"__var": {"x": [1, 2]}}}}
TIMETABLE = {"__var": {"expression": "0 5 * * *", "timezone": "CET"}}
OTHERS = [
    serialized("d", ROW, {"task_id": "u"}, timetable=TIMETABLE, dagrun_timeout={"days": 1, "seconds": 2}),
    '{"celery@a-1": [{"name": "q"}], "celery@a-2": {"pool": {"max-concurrency": 2}}}',
    '[{"worker_name": "celery@a", "queues": ["q"]}]',
    START + WORKER + "  more: {extends: {service: plain, file: file0}, build: {context: .}}\ninclude: [{path: [a]}]",
    "workers: {celery: {sets: [{name: a, queue: q, hpa: {enabled: true, maxReplicaCount: 2}}]}}",
]
FILES += [content.encode() for content in OTHERS]
PIECES = st.sampled_from(
    [b"", b"\n", b'"', b"'", b"${", b"}", b"[", b": ", b",", b"-1", b"1e999", b"9" * 30, b"\0", b"\xff"]
)
ODD = st.sampled_from(
    [None, True, -1, 0.5, 10**30, float("inf"), "", "x", "²", "${A", "'", "\0", [], [None], [[1]], {}]
)


@cache
def structured():
    documents = []
    for content in FILES:
        with suppress(yaml.YAMLError):
            documents.append(json.dumps(yaml.safe_load(content), default=str))
    return [document for document in documents if document[0] in "[{"]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def read(content):
    with suppress(BadInput):
        review(imported(content).plan)


@settings(max_examples=400)
@given(st.sampled_from(FILES), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), PIECES), min_size=1, max_size=4))
def test_damaged_bytes(content, damages):
    for share, length, piece in damages:
        at = int(share * len(content))
        content = content[:at] + piece + content[at + length :]
    read(content)


@settings(max_examples=400)
@given(st.data())
def test_values_of_the_wrong_kind(data):
    document = json.loads(data.draw(st.sampled_from(structured())))
    holder, key = data.draw(st.sampled_from(list(places(document))))
    holder[key] = data.draw(ODD)
    read(yaml.dump(document, Dumper=yaml.CSafeDumper).encode())


@given(st.text("/?=&%[]:0²dagsruntk_", max_size=30), st.text(max_size=60))
@example("/runs/r/tasks/build/mapped/" + "9" * 3000, "<TaskInstance: a b map_index=" + "9" * 5000)
def test_pasted_addresses_and_messages(ending, messages):
    for stated in (
        {"url": f"http://airflow/dags/finance{ending}"},
        {"dag_id": "finance", "task_id": "t", "run_id": "r"},
    ):
        with suppress(BadInput):
            assert diagnose(read_plan(FIVE_SLOTS), identified(stated | {"messages": messages})).next_step
