# The DAGs that ran on real Airflow 2.11.2 and 3.3.2 clusters, written as a plan.
name: faults
airflow: {version: "3.3.2", task_queued_timeout: 60}
pools:
  - {name: warehouse, slots: 4}
  - {name: frozen, slots: 0}
  - {name: unlimited, slots: -1}
  - {name: gateway, slots: 1}
  - {name: relay, slots: 1}
  - {name: sensors, slots: 2}
workers:
  - {name: worker-1, queues: [default], concurrency: 3}
  - {name: worker-2, queues: [etl, batch], concurrency: 4}
  - {name: worker-3, queues: [ml], concurrency: 3}
dags:
  - dag_id: oversized_slots
    tasks:
      - {task_id: extract}
      - {task_id: build, upstream: [extract], pool: warehouse, pool_slots: 5}
      - {task_id: publish, upstream: [build]}
      - {task_id: exact_fit, upstream: [extract], pool: warehouse, pool_slots: 4}
  - {dag_id: missing_pool, tasks: [{task_id: load, pool: archive}]}
  - {dag_id: zero_pool, tasks: [{task_id: load, pool: frozen}]}
  - {dag_id: unlimited_pool, tasks: [{task_id: load, pool: unlimited, pool_slots: 1000}]}
  - dag_id: empty_markers
    tasks:
      - {task_id: plain, empty: true, pool: warehouse, pool_slots: 99, queue: reports}
      - {task_id: after_plain, upstream: [plain]}
      - {task_id: with_callback, pool: warehouse, pool_slots: 99, queue: reports}
  - {dag_id: unserved_queue, tasks: [{task_id: render, queue: reports}, {task_id: send, upstream: [render]}]}
  - {dag_id: unserved_with_retry, tasks: [{task_id: render, queue: reports}]}
  - {dag_id: queue_case, tasks: [{task_id: upper, queue: ETL}, {task_id: lower, queue: etl}]}
  - dag_id: shared_pool
    tasks:
      - {task_id: export, queue: reports, pool: gateway, priority_weight: 10}
      - {task_id: ping, pool: gateway}
  - dag_id: shared_pool_urgent
    tasks:
      - {task_id: export, queue: reports, pool: relay}
      - {task_id: prepare}
      - {task_id: ping, upstream: [prepare], pool: relay, priority_weight: 10}
  - dag_id: healthy
    tasks:
      - {task_id: extract, queue: etl}
      - {task_id: train, upstream: [extract], queue: ml}
      - {task_id: load, upstream: [train], pool: warehouse, pool_slots: 2}
  - dag_id: mapped
    tasks:
      - {task_id: fixed, queue: ml, map_count: 4, max_active_tis_per_dag: 2}
      - {task_id: list_parts, queue: etl}
      - {task_id: dynamic, upstream: [list_parts], queue: etl, pool: warehouse, pool_slots: 2, map_count: 3,
         max_active_tis_per_dagrun: 1}
  - dag_id: grouped
    tasks:
      - {task_id: begin, empty: true}
      - {task_id: stage.first, upstream: [begin], queue: etl}
      - {task_id: stage.second, upstream: [stage.first], queue: etl}
      - {task_id: end, upstream: [stage.second], empty: true}
  - {dag_id: paused, schedule: "0 * * * *", paused: true, tasks: [{task_id: load, pool: warehouse, pool_slots: 5}]}
  - {dag_id: sensors, tasks: [{task_id: wait_poke, pool: sensors}, {task_id: wait_reschedule, pool: sensors}]}
  - {dag_id: retry_once, tasks: [{task_id: flaky}]}
  - {dag_id: daily_history, schedule: "@daily", max_active_runs: 1, tasks: [{task_id: load, queue: batch}]}
  - dag_id: task_limit
    max_active_runs: 2
    max_active_tasks: 2
    tasks:
      - {task_id: part_0, queue: batch}
      - {task_id: part_1, queue: batch}
      - {task_id: part_2, queue: batch}
      - {task_id: part_3, queue: batch}
  - dag_id: checkpoints
    tasks:
      - {task_id: mark_0, empty: true}
      - {task_id: mark_1, empty: true}
      - {task_id: mark_2, empty: true}
      - {task_id: mark_3, empty: true}
      - {task_id: mark_4, empty: true}
      - {task_id: mark_5, empty: true}
      - {task_id: mark_6, empty: true}
      - {task_id: mark_7, empty: true}
      - {task_id: mark_8, empty: true}
      - {task_id: mark_9, empty: true}
backfills:
  - {dag_id: daily_history, runs: 5, max_active_runs: 3}
