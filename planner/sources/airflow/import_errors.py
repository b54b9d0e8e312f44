"""DAG files that do not load. Only the exception's type is kept: its message and trace may hold secrets."""

import re

from planner.plan.parts import Data, checked
from planner.sources.airflow.client import AirflowError, Client, is_withheld
from planner.sources.loose import mapping, mappings
from planner.sources.reading import Reading

MOST_KEPT = 1000
MOST_NOTED = 20
LONGEST_PATH = 2000
EXCEPTION = re.compile(r"(?m)^(?:\w+\.)*(\w{0,100}(?:Error|Exception|Timeout))\b")
HIDDEN = "This role may not list import errors, so a file shows as broken only if its DAGs once loaded."
MAY_BE_HIDDEN = (
    "Airflow 3 may hide from a Viewer a broken file whose DAGs have never loaded. "
    "To rule that out, sync with a higher role or run `airflow dags list-import-errors`."
)


def read_import_errors(client: Client, dags: list[Data], reading: Reading) -> None:
    """`dags` has the stale ones too, which is how Airflow marks those of a file that has stopped loading."""
    errors: dict[str, str | None] = {}
    try:
        listed = mappings(client.listing("/importErrors", "import_errors"))
    except AirflowError as error:
        if not is_withheld(error):
            raise
        listed = []
        reading.notes.append(HIDDEN)
    else:
        if client.is_v2 and not _are_all_there_are(client, listed):
            reading.notes.append(MAY_BE_HIDDEN)
    for entry in listed:
        kinds = EXCEPTION.findall(str(entry.get("stack_trace")))
        errors[str(entry["filename"])] = kinds[-1] if kinds else None
    for dag in dags:
        paths = [path for path in (dag.get("relative_fileloc"), dag.get("fileloc")) if path]
        if dag.get("has_import_errors") and paths and errors.keys().isdisjoint(paths):
            errors[str(paths[0])] = None
    files = [{"file": path[-LONGEST_PATH:], "error": errors[path]} for path in sorted(errors)[:MOST_KEPT]]
    reading.settings.update(checked("settings", {"import_errors": files or None}))
    for path in sorted(errors)[:MOST_NOTED]:
        cause = f" ({errors[path]})" if errors[path] else ""
        reading.notes.append(f"{path} fails to import{cause}, so its DAGs do not run.")


def _are_all_there_are(client: Client, listed: list[Data]) -> bool:
    """From 3.4, a role that may see the bundles is told how many errors each has."""
    try:
        bundles = mappings(mapping(client.optional("/dagBundles", limit=100)).get("dag_bundles"))
    except AirflowError:
        return False
    return bool(bundles) and sum(bundle.get("import_error_count") or 0 for bundle in bundles) <= len(listed)
