"""Reduce stored cases to their recognised messages, and remember which forms were carried out."""

from dataclasses import asdict
from typing import Any

import django.utils.timezone
from django.db import migrations, models

from planner.triage.evidence import Evidence
from planner.triage.signals import read_lines, recognise

# How version 0.1 put text that was not its own into a diagnosis's reasons.
AIRFLOW_ERROR = "Airflow could not be asked: "
WORKER_REPORT = "It is queued, yet a worker reports that it ran: "
LONGEST_LINE, LONGEST_QUOTE = 2000, 400


def reduce_cases(apps: Any, schema_editor: Any) -> None:
    cases = apps.get_model("store", "Case").objects
    for pk in list(cases.values_list("pk", flat=True)):
        case = cases.get(pk=pk)
        _reduce(case)
        case.save()


def _reduce(case: Any) -> None:
    stored, reasons = case.evidence, case.diagnosis["because"]
    needed = ("dag_id", "run_id", "task_id", "map_index", "try_number", "messages", "events")
    reading = read_lines(Evidence(**{name: stored[name] for name in needed}), stored["pool"])

    lines = f"{stored['messages'] or ''}\n{stored['events'] or ''}".splitlines()
    lines_by_quote = {line[:LONGEST_LINE].strip()[:LONGEST_QUOTE]: line[:LONGEST_LINE].strip() for line in lines}
    reduced = [_reduced_reason(reason, lines_by_quote, stored["pool"]) for reason in reasons]
    replaced = [old for old, new in zip(reasons, reduced, strict=True) if old != new]

    originals = {"Messages": stored["messages"], "Events": stored["events"], "Reasons": "\n".join(replaced)}
    case.original_text = "\n\n".join(f"{title}:\n{text}" for title, text in originals.items() if text)
    case.evidence = stored | reading.kept_text()
    case.diagnosis = case.diagnosis | {"because": reduced, "lines": asdict(reading.lines)}


def _reduced_reason(reason: str, lines_by_quote: dict[str, str], pool: str | None) -> str:
    if reason.startswith(AIRFLOW_ERROR) and reason not in lines_by_quote:
        return "Airflow could not be asked."  # The error could quote what a server or a proxy sent.
    for prefix in ("", WORKER_REPORT):
        quote = reason.removeprefix(prefix)
        if quote in lines_by_quote:
            wordings = " ".join(str(signal) for signal in recognise(lines_by_quote[quote], pool))
            return prefix + (wordings or "A line that is no longer shown.")
    return reason


class Migration(migrations.Migration):
    dependencies = [("store", "0004_sources_without_merge_state")]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("location", models.TextField()),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.AddField(model_name="case", name="original_text", field=models.TextField(default="")),
        # It has no reverse, because dropping the column would destroy the original text.
        migrations.RunPython(reduce_cases),
    ]
