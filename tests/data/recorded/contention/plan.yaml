# What ran on a real Airflow 3.3.2 cluster under load. A mapped task has the mean of its sleeps.
version: 1
name: airflow3-contention
airflow:
  version: '3.3'
  executors: [CeleryExecutor]
  parallelism: 7
pools:
- {name: default_pool, slots: 128}
- {name: warehouse, slots: 4}
- {name: vendor_api, slots: 3}
workers:
- name: worker-1
  queues: [default]
  concurrency: 4
- name: worker-2
  queues: [default]
  concurrency: 3
- name: worker-3
  queues: [reports]
  concurrency: 1
dags:
- dag_id: ingest
  triggered_at: ['2027-01-02T12:36:22.740+00:00', '2027-01-02T12:36:32.740+00:00', '2027-01-02T12:36:42.740+00:00', '2027-01-02T12:38:52.740+00:00',
    '2027-01-02T12:39:02.740+00:00']
  max_active_runs: 2
  max_active_tasks: 2
  tasks:
  - {task_id: fetch_a, pool: vendor_api, pool_slots: 1, queue: default, priority_weight: 1, weight_rule: downstream, duration: 15}
  - {task_id: fetch_b, pool: vendor_api, pool_slots: 1, queue: default, priority_weight: 1, weight_rule: downstream, duration: 18}
  - {task_id: fetch_c, pool: vendor_api, pool_slots: 1, queue: default, priority_weight: 1, weight_rule: downstream, duration: 21}
  - task_id: load
    upstream: [fetch_a, fetch_b, fetch_c]
    pool: warehouse
    pool_slots: 2
    queue: default
    priority_weight: 1
    weight_rule: downstream
    duration: 20
- dag_id: transform
  triggered_at: ['2027-01-02T12:36:27.740+00:00', '2027-01-02T12:37:27.740+00:00', '2027-01-02T12:39:42.740+00:00']
  max_active_runs: 16
  max_active_tasks: 16
  tasks:
  - {task_id: stage, pool: warehouse, pool_slots: 1, queue: default, priority_weight: 5, weight_rule: downstream, duration: 15}
  - task_id: model_large
    upstream: [stage]
    pool: warehouse
    pool_slots: 3
    queue: default
    priority_weight: 5
    weight_rule: downstream
    duration: 26
  - task_id: model_small
    upstream: [stage]
    pool: warehouse
    pool_slots: 2
    queue: default
    priority_weight: 3
    weight_rule: downstream
    duration: 20
  - task_id: check
    upstream: [model_large, model_small]
    pool: default_pool
    pool_slots: 1
    queue: default
    priority_weight: 5
    weight_rule: downstream
    duration: 15
- dag_id: reporting
  triggered_at: ['2027-01-02T12:36:37.740+00:00', '2027-01-02T12:37:07.740+00:00', '2027-01-02T12:39:32.740+00:00']
  max_active_runs: 16
  max_active_tasks: 16
  tasks:
  - {task_id: prepare, pool: default_pool, pool_slots: 1, queue: default, priority_weight: 2, weight_rule: downstream, duration: 16}
  - task_id: render_a
    upstream: [prepare]
    pool: default_pool
    pool_slots: 1
    queue: reports
    priority_weight: 4
    weight_rule: downstream
    duration: 20
  - task_id: render_b
    upstream: [prepare]
    pool: default_pool
    pool_slots: 1
    queue: reports
    priority_weight: 3
    weight_rule: downstream
    duration: 24
  - task_id: render_c
    upstream: [prepare]
    pool: default_pool
    pool_slots: 1
    queue: reports
    priority_weight: 2
    weight_rule: downstream
    duration: 17
- dag_id: partitions
  triggered_at: ['2027-01-02T12:36:52.740+00:00', '2027-01-02T12:38:32.740+00:00']
  max_active_runs: 16
  max_active_tasks: 16
  tasks:
  - {task_id: plan, pool: default_pool, pool_slots: 1, queue: default, priority_weight: 1, weight_rule: downstream, duration: 15}
  - task_id: process
    upstream: [plan]
    pool: default_pool
    pool_slots: 1
    queue: default
    priority_weight: 2
    weight_rule: downstream
    map_count: 10
    max_active_tis_per_dag: 3
    duration: 19
  - task_id: merge
    upstream: [process]
    pool: default_pool
    pool_slots: 1
    queue: default
    priority_weight: 1
    weight_rule: downstream
    duration: 15
- dag_id: history
  schedule: '@daily'
  max_active_runs: 1
  max_active_tasks: 16
  tasks:
  - {task_id: extract, pool: warehouse, pool_slots: 1, queue: default, priority_weight: 1, weight_rule: downstream, duration: 17}
  - task_id: store
    upstream: [extract]
    pool: default_pool
    pool_slots: 1
    queue: default
    priority_weight: 1
    weight_rule: downstream
    duration: 15
- dag_id: status
  triggered_at: ['2027-01-02T12:36:47.740+00:00', '2027-01-02T12:37:47.740+00:00', '2027-01-02T12:38:47.740+00:00', '2027-01-02T12:39:47.740+00:00',
    '2027-01-02T12:40:47.740+00:00', '2027-01-02T12:41:47.740+00:00']
  max_active_runs: 16
  max_active_tasks: 16
  tasks:
  - {task_id: probe, pool: default_pool, pool_slots: 1, queue: default, priority_weight: 30, weight_rule: downstream, duration: 15}
backfills:
- {dag_id: history, runs: 10, max_active_runs: 3, start: '2027-01-02T12:37:12.740+00:00'}
