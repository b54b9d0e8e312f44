version: 1
name: kept
partial: [workers]
false_pages_per_week: 2
airflow: {version: "3.1", executors: [CeleryExecutor, KubernetesExecutor], parallelism: 64, schedulers: 2, logs: remote}
pools: [{name: warehouse, slots: 4, include_deferred: true}]
workers: [{name: general, queues: [default], concurrency: 8, replicas: 1, max_replicas: 3, startup: 45s, provides: [dbt]}]
dependencies: [{name: crm, max_concurrency: 6, rate_limit: {burst: 20, per_second: 5, scope: process}}]
dags:
  - dag_id: finance
    owner: analytics
    schedule: "0 5 * * *"
    timezone: Europe/Berlin
    deadline: 1h
    max_active_runs: 2
    tasks:
      - task_id: extract
        map_count: 3
        duration: {median: 4m, p95: 9m}
        uses: [{name: crm, requests: 100}]
        retries: 3
        retry_delay: [10s, 1m]
        retry_on: [{status: 5xx, max_attempts: 3}, {status: 4xx, retry: false}]
        failures: [{status: "503", rate: 0.1}]
      - {task_id: build, pool: warehouse, pool_slots: 5, upstream: [extract], requires: [dbt]}
      - {task_id: wait, sensor: deferred, waits_for: finance/extract}
backfills: [{dag_id: finance, runs: 30, max_active_runs: 2}]
waivers: [{rule: rate-limit-overload, resource: crm, reason: Agreed with the vendor}]
alert_overrides: [{state: scheduled, resource: warehouse, page_after: 20m}]
incidents: [{name: outage, start: "2026-12-01T03:00:00Z", end: "2026-12-01T04:00:00Z"}]
