"""The results of simulations as text."""

from typing import Any

import click

from planner.cli.printing import paragraph, say, table
from planner.forecast.headlines import percent
from planner.wording import resource_name, span


def _time(row: dict[str, Any] | None, key: str) -> str | None:
    return None if row is None or row[key] is None else span(row[key])


def _chance(row: dict[str, Any] | None) -> str | None:
    if row is None or not row["deadline_s"]:
        return None
    return "no run" if row["miss_chance"] is None else percent(row["miss_chance"])


def print_result(result: dict[str, Any]) -> None:
    say(click.style(result["summary"] + ".", bold=True))
    for deadlock in result.get("deadlocks", ()):
        paragraph(f"{deadlock['cause']} ({deadlock['chance']:.0%} of replications)")
    for entry in result.get("deadlines_without_runs", ()):
        paragraph(f"{entry['dag_id']} has a deadline and no run. {entry['reason']}")
    printers = {"attempts": _forecast, "scenario": _scenario, "tried": _backfill, "suggestions": _advice}
    next(printer for key, printer in printers.items() if key in result)(result)
    say()
    for assumption in result["assumptions"]:
        paragraph(assumption, 0, "Assumed: ", dim=True)


def _forecast(result: dict[str, Any]) -> None:
    table(
        "Wait for|In|Mean|p95|p95 range|Longest|Never started|Observed p95|Mostly owed to",
        (
            (
                resource_name(wait["state"], wait["resource"]),
                wait["state"],
                *(_time(wait, key) for key in ("mean_s", "p95_s")),
                " to ".join(map(span, wait["p95_range_s"])),
                _time(wait, "max_s"),
                wait["never_started"] or None,
                _time(wait["observed"], "p95_s"),
                wait["owed_to"][0]["limit"] if wait["owed_to"] else None,
            )
            for wait in result["waits"]
        ),
    )
    for wait in result["waits"]:
        if wait["expired_tokens"]:
            name, share = resource_name(wait["state"], wait["resource"]), wait["expired_tokens"] / wait["attempts"]
            paragraph(f"On {name}, {percent(min(share, 1))} of attempts fail because their token has expired.")
    table(
        "DAG|Runs|Mean length|Longest|Deadline|Missed|Failed|Timed out|Skipped|Unfinished",
        (
            (
                d["dag_id"],
                f"{d['runs']:g}",
                *(_time(d, key) for key in ("mean_s", "max_s", "deadline_s")),
                _chance(d),
                d["failed"] or None,
                d["timed_out"] or None,
                d["skipped"] or None,
                round(d["unfinished"] + d["never_started"], 2) or None,
            )
            for d in result["dags"]
        ),
    )
    table("Backfill|Ends", ((backfill["dag_id"], backfill["ends"] or "never") for backfill in result["backfills"]))


def _scenario(result: dict[str, Any]) -> None:
    sides = ("plan", "scenario")
    waits = (
        (resource_name(w["state"], w["resource"]), *(_time(w[side], "p95_s") for side in sides))
        for w in result["waits"]
    )
    table("p95 wait for|Plan|Scenario", waits)
    dags = (
        (d["dag_id"], *(_time(d[side], "mean_s") for side in sides), *(_chance(d[side]) for side in sides))
        for d in result["dags"]
    )
    table("Run length of|Plan|Scenario|Missed in plan|Missed in scenario", dags)
    for key, word in (("findings_added", "Appears"), ("findings_cleared", "Clears")):
        for finding in result[key]:
            paragraph(f"{finding['rule']}: {finding['message']}", 0, f"{word}: ")


def _backfill(result: dict[str, Any]) -> None:
    if result["command"]:
        say(f"It ends between {' and '.join(end[:16] for end in result['ends_range'])} UTC.\n\n  {result['command']}")
    table(
        "It delays|By up to|Deadline",
        ((d["dag_id"], span(d["later_by_s"]), _time(d, "deadline_s")) for d in result["delays"]),
    )
    table(
        "max_active_runs|Outcome",
        ((trial["max_active_runs"], trial["refusal"] or "works") for trial in result["tried"][::-1]),
    )


def _advice(result: dict[str, Any]) -> None:
    rows = (
        (s["change"], s["result"], "yes" if s["meets_goal"] else f"{s['gain']:.0%} of the way")
        for s in result["suggestions"]
    )
    table(f"Change|Gives, in place of {result['now']}|Meets the goal", rows)
    say()
    for entry in result["suggestions"]:
        if entry["caveat"]:
            paragraph(f"{entry['change']}: {entry['caveat']}")
    for entry in result["no_help"]:
        paragraph(f"{entry['change']}. {entry['why']}", 0, "No help: ")
    for entry in result["could_shrink"]:
        paragraph(entry["change"], 0, "At no cost: ")
