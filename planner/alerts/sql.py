"""The same gauges and thresholds as one query on Airflow's own PostgreSQL database."""

from collections.abc import Iterator

from planner.alerts.model import PAGE_CEILING, STATES, WARN_CEILING, WEEK_MINUTES, Alert, Levels, Suggestions
from planner.limits.database import TaskInstanceTable

QUERY = """\
-- One row for each pool or queue that has attempts waiting. Alert on `severity`.
-- Airflow resets a queued task's age when it requeues it, so those thresholds are held under task_queued_timeout.
WITH threshold (state, resource, zone, first_minute, last_minute, warn, page, no_progress) AS (VALUES
{thresholds}
), waiting AS (
    SELECT ti.state, CASE ti.state WHEN 'queued' THEN ti.queue ELSE ti.pool END AS resource,
           CASE ti.state WHEN 'queued' THEN ti.queued_dttm ELSE ti.{scheduled_at} END AS since,
           ti.dag_id, ti.run_id, ti.task_id, ti.{map_index} AS map_index, ti.try_number
    FROM task_instance ti
    JOIN dag ON dag.dag_id = ti.dag_id AND NOT dag.is_paused
    JOIN dag_run ON dag_run.dag_id = ti.dag_id AND dag_run.run_id = ti.run_id AND dag_run.state = 'running'
    WHERE ti.state IN ('scheduled', 'queued'){only_current}
), oldest AS (
    SELECT DISTINCT ON (state, resource) *, count(*) OVER (PARTITION BY state, resource) AS waiting
    FROM waiting ORDER BY state, resource, since
), gauge AS (
    SELECT oldest.*, extract(epoch FROM now() - since) AS oldest_seconds, extract(epoch FROM now() - (
        SELECT max(CASE oldest.state WHEN 'queued' THEN ti.start_date ELSE ti.queued_dttm END) FROM task_instance ti
        WHERE CASE oldest.state WHEN 'queued' THEN ti.queue ELSE ti.pool END = oldest.resource
          AND ti.queued_dttm > now() - interval '1 day'
          AND (oldest.state = 'scheduled' OR ti.start_date IS DISTINCT FROM ti.end_date)
    )) AS since_last_start_seconds
    FROM oldest
)
SELECT gauge.state, gauge.resource, waiting, oldest_seconds, since_last_start_seconds,
       CASE WHEN oldest_seconds > page THEN 'page'
            WHEN least(oldest_seconds, since_last_start_seconds) > no_progress THEN 'page'
            WHEN oldest_seconds > warn THEN 'warn' END AS severity,
       warn, page, no_progress, dag_id, run_id, task_id, map_index, try_number
FROM gauge CROSS JOIN LATERAL (
    SELECT warn, page, no_progress
    FROM threshold, LATERAL (SELECT now() AT TIME ZONE zone) AS local (clock)
    WHERE threshold.state = gauge.state AND coalesce(threshold.resource, gauge.resource) = gauge.resource
      AND (extract(isodow FROM clock) - 1) * 1440 + extract(hour FROM clock) * 60 + extract(minute FROM clock)
          BETWEEN first_minute AND last_minute
    ORDER BY threshold.resource IS NULL, last_minute - first_minute LIMIT 1
) AS chosen
ORDER BY oldest_seconds DESC;
"""


def _literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def query(suggestions: Suggestions, table: TaskInstanceTable) -> str:
    rows: list[str] = []
    for alert in [*suggestions.alerts, *map(suggestions.for_any_other, STATES)]:
        rows += _rows(alert, suggestions.queued_timeout)
    for item in suggestions.unwatched:
        if item.is_deliberate:  # A row with no thresholds keeps the one for any other from applying.
            rows.append(f"'{item.state}', {_literal(item.resource)}, 'UTC', 0, {WEEK_MINUTES}, NULL, NULL, NULL::float")
    return QUERY.format(
        thresholds=",\n".join(f"    ({row})" for row in rows),
        scheduled_at=table.scheduled_at,
        map_index=table.map_index,
        only_current=f" AND ti.{table.is_current}" if table.is_current else "",
    )


def _rows(alert: Alert, timeout: float) -> Iterator[str]:
    yield _row(alert, alert, 0, WEEK_MINUTES, timeout)
    for window in alert.windows:
        for start, end in window.spans():
            yield _row(alert, window, start, end, timeout)


def _row(alert: Alert, level: Levels, start: int, end: int, timeout: float) -> str:
    warn = level.warn_after_s
    page = level.page_after_s
    if alert.state == "queued":
        warn = min(warn, WARN_CEILING * timeout)
        page = min(page, PAGE_CEILING * timeout)
    resource = _literal(alert.resource) if alert.resource else "NULL"
    stall = level.no_progress_after_s or "NULL"
    zone = _literal(alert.timezone)
    return f"'{alert.state}', {resource}, {zone}, {start}, {end - 1}, {warn}, {page}, {stall}::float"
