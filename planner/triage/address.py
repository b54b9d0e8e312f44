"""The attempt that an Airflow URL names. The rest of the URL may hold credentials, and is dropped."""

import re
from urllib.parse import parse_qs, unquote, urlsplit

from planner.plan.problems import BadInput

IN_PATH = re.compile(
    r"/dags/([^/]+)(?:/(?:runs|dagRuns)/([^/]+)/(?:tasks|taskInstances)/([^/]+)(?:/(?:mapped/)?(\d+))?)?"
)
AIRFLOW_ID = re.compile(r"[\w.-]+")


def attempt_at(url: str) -> dict[str, str]:
    # Whatever was pasted after the address would become part of its last id.
    if len(url.split()) > 1:
        raise BadInput.because("Give the address alone. Write any space in it as %20.", ("url",))
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        raise BadInput.because("This is not a URL.", ("url",)) from None
    # An unescaped + in a run id's time zone would otherwise read as a space.
    query = re.sub(r"\+(?=\d\d(:|%3A)\d\d)", "%2B", parts.query)
    # Some proxies add their session after a semicolon, in the query or in the path.
    in_query = {key: values[0] for key, values in parse_qs(query.replace(";", "&")).items()}
    in_path = IN_PATH.search(re.sub(r";[^/]*", "", parts.path))
    if "dag_run_id" in in_query:
        in_query["run_id"] = in_query["dag_run_id"]

    names = ("dag_id", "run_id", "task_id", "map_index")
    found = {name: in_query[name] for name in (*names, "try_number") if name in in_query}
    if in_path:
        found |= {name: unquote(value) for name, value in zip(names, in_path.groups(), strict=True) if value}
    ids = [found[name] for name in ("dag_id", "task_id") if name in found]
    if not found or not all(map(AIRFLOW_ID.fullmatch, ids)):
        raise BadInput.because("This is not the address of a task instance in Airflow.", ("url",))
    return found
