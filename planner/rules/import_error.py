"""A DAG file does not load."""

from collections.abc import Iterator

from planner.rules.context import Context
from planner.rules.finding import Finding, Fix
from planner.wording import shown

RULE = "import-error"


def check(context: Context) -> Iterator[Finding]:
    errors = {broken.file: broken.error for broken in context.deployment.import_errors}
    for file, error in errors.items():
        message = f"Airflow cannot load {shown(file)}"
        if error:
            message += f" ({error})"
        yield Finding(
            rule=RULE,
            severity="error",
            verdict="unknown",
            resource=file,
            subject=f"file {shown(file)}",
            tasks=[],
            message=f"{message}.",
            consequence="Its DAGs get no new runs until it loads, and Slotwise cannot see what the file now says.",
            fixes=[Fix("Fix the file. `airflow dags list-import-errors` shows the traceback.")],
        )
