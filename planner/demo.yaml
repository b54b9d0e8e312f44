# An online shop's data platform. The faults planted in it are marked.
version: 1
name: demo
airflow:
  version: "3.1"
  executors: [CeleryExecutor, KubernetesExecutor]
  schedulers: 2
  parallelism: 48
  max_active_runs_per_dag: 2
  task_queued_timeout: 20m
pools:
  - {name: warehouse, slots: 4}
  - {name: lake, slots: 24}
  - {name: orders_db, slots: 6}
  - {name: crm_api, slots: 3}
  - {name: partner_sftp, slots: 2}
  - {name: gpu, slots: 2}
  - {name: legacy_erp, slots: 0}  # Planted: closed for a migration, and never reopened.
workers:
  - {name: general, queues: [default], concurrency: 16, replicas: 2, max_replicas: 4, startup: 45s}
  - {name: ingest, queues: [ingest, exports], concurrency: 12, replicas: 2}
  - {name: transform, queues: [dbt], concurrency: 8}
  - {name: gpu, queues: [gpu], concurrency: 1, replicas: 0, max_replicas: 2, startup: 3m}
dependencies:
  - {name: orders-db, max_concurrency: 8}
  - {name: ads-api, max_concurrency: 12, rate_limit: {burst: 20, per_second: 5, scope: process}}
dags:
  - dag_id: orders_ingest
    owner: data-platform
    schedule: "*/30 * * * *"
    max_active_runs: 1
    tasks:
      - {task_id: start, empty: true}
      - {task_id: orders, upstream: [start], pool: orders_db, uses: [orders-db], queue: ingest, duration: {median: 2m, p95: 4m}}
      - {task_id: order_lines, upstream: [start], pool: orders_db, uses: [orders-db], queue: ingest, duration: {median: 3m, p95: 5m}}
      - {task_id: refunds, upstream: [start], pool: orders_db, uses: [orders-db], queue: ingest, duration: 1m}
      - {task_id: merge, upstream: [orders, order_lines, refunds], pool: lake, pool_slots: 2, duration: 3m}
  - dag_id: customers_ingest
    owner: data-platform
    schedule: "10 * * * *"
    tasks:
      - {task_id: extract, pool: orders_db, uses: [orders-db], queue: ingest, duration: 3m}
      - {task_id: mask_personal_data, upstream: [extract], duration: 2m}
      - {task_id: merge, upstream: [mask_personal_data], pool: lake, duration: 2m}
  - dag_id: catalogue_ingest
    owner: data-platform
    schedule: "20 */4 * * *"
    tasks:
      - {task_id: products, pool: orders_db, uses: [orders-db], queue: ingest, duration: 4m}
      - {task_id: prices, pool: orders_db, uses: [orders-db], queue: ingest, duration: 2m}
      - {task_id: merge, upstream: [products, prices], pool: lake, duration: 3m}
  - dag_id: clickstream
    owner: data-platform
    schedule: "5 * * * *"
    tasks:
      - {task_id: list_partitions, duration: 20s}
      - {task_id: compact, upstream: [list_partitions], map_count: 24, pool: lake, duration: {median: 2m, p95: 4m}}
      - {task_id: sessionise, upstream: [compact], executor: KubernetesExecutor, duration: {median: 8m, p95: 14m}}
  - dag_id: inventory_snapshot
    owner: supply-chain
    schedule: "0 */6 * * *"
    tasks:
      - {task_id: per_site, map_count: 12, max_active_tis_per_dag: 4, pool: orders_db, uses: [orders-db], queue: ingest, duration: 90s}
      - {task_id: reconcile, upstream: [per_site], pool: lake, duration: 4m}
  - dag_id: crm_sync
    owner: growth
    schedule: "15 * * * *"
    tasks:
      - {task_id: accounts, pool: crm_api, queue: ingest, duration: 3m}
      - {task_id: contacts, pool: crm_api, queue: ingest, duration: {median: 5m, p95: 9m}}
      - {task_id: tickets, pool: crm_api, queue: ingest, duration: 4m}
      - {task_id: merge, upstream: [accounts, contacts, tickets], pool: lake, duration: 2m}
  - dag_id: ad_spend
    owner: growth
    schedule: "30 3 * * *"
    tasks:
      - task_id: fetch
        map_count: 6
        queue: ingest
        duration: {median: 3m, p95: 7m}
        uses: [{name: ads-api, requests: 200}]  # Planted: its backfill triples the callers.
        retries: 3
        retry_delay: 30s
        retry_backoff: 2
        retry_on: preset
        failures: [{status: 429, rate: 0.04}, {status: 400, rate: 0.002}]
      - {task_id: normalise, upstream: [fetch], pool: lake, duration: 3m}
  - dag_id: exchange_rates
    owner: finance
    schedule: "0 17 * * 1-5"
    timezone: Europe/Berlin
    tasks:
      - {task_id: fetch, duration: 30s}
      - {task_id: load, upstream: [fetch], pool: warehouse, duration: 40s}
  - dag_id: payments_reconcile
    owner: finance
    schedule: "0 4 * * *"
    deadline: 45m
    tasks:
      - {task_id: fetch_settlements, pool: partner_sftp, queue: ingest, duration: 6m}
      - {task_id: match, upstream: [fetch_settlements], pool: warehouse, pool_slots: 2, duration: {median: 9m, p95: 15m}}
      - {task_id: report_gaps, upstream: [match], duration: 1m}
  - dag_id: core_models
    owner: analytics
    schedule: "0 2 * * *"
    deadline: 1h30m
    max_active_runs: 1
    tasks:
      - {task_id: staging, queue: dbt, pool: warehouse, map_count: 8, duration: {median: 3m, p95: 5m}}
      - {task_id: dimensions, upstream: [staging], queue: dbt, pool: warehouse, pool_slots: 2, duration: 8m}
      - {task_id: facts, upstream: [staging], queue: dbt, pool: warehouse, pool_slots: 2, duration: {median: 14m, p95: 22m}}
      - {task_id: tests, upstream: [dimensions, facts], queue: dbt, pool: warehouse, duration: 6m}
  - dag_id: finance_close
    owner: finance
    schedule: "0 5 * * *"
    max_active_runs: 1
    tasks:
      - {task_id: extract_ledger, pool: orders_db, uses: [orders-db], queue: ingest, duration: 7m}
      # Planted: five slots never fit in four.
      - {task_id: build_cube, upstream: [extract_ledger], pool: warehouse, pool_slots: 5, queue: dbt, duration: 18m}
      - {task_id: publish, upstream: [build_cube], duration: 2m}
  - dag_id: board_reports
    owner: finance
    schedule: "0 6 * * 1"
    tasks:
      - {task_id: query, pool: warehouse, duration: 5m}
      # Planted: the workers that read reports were retired.
      - {task_id: render_pdf, upstream: [query], queue: reports, duration: 3m}
      - {task_id: clean_up, upstream: [render_pdf], trigger_rule: all_done, duration: 15s}
  - dag_id: marketing_models
    owner: growth
    schedule: "30 4 * * *"
    tasks:
      - {task_id: attribution, queue: dbt, pool: warehouse, duration: {median: 10m, p95: 16m}}
      - {task_id: cohorts, upstream: [attribution], queue: dbt, pool: warehouse, duration: 6m}
  - dag_id: audience_push
    owner: growth
    schedule: "0 7 * * *"
    dagrun_timeout: 4h
    tasks:
      - {task_id: select_segments, pool: warehouse, duration: 4m}
      # Planted: the pool is called crm_api.
      - {task_id: upload, upstream: [select_segments], pool: crm-api, queue: exports, duration: 8m}
  - dag_id: newsletter_metrics
    owner: growth
    schedule: "45 8 * * *"
    tasks:
      - {task_id: fetch, queue: ingest, duration: 2m}
      - {task_id: load, upstream: [fetch], pool: lake, duration: 1m}
  - dag_id: demand_forecast
    owner: machine-learning
    schedule: "0 1 * * *"
    tasks:
      - {task_id: features, pool: lake, pool_slots: 4, executor: KubernetesExecutor, duration: 20m}
      - {task_id: train, upstream: [features], pool: gpu, queue: gpu, duration: {median: 35m, p95: 50m}}
      - {task_id: evaluate, upstream: [train], duration: 4m}
      - {task_id: register, upstream: [evaluate], duration: 30s}
  - dag_id: recommendations
    owner: machine-learning
    schedule: "0 9,21 * * *"
    tasks:
      - {task_id: embed, pool: gpu, queue: gpu, duration: {median: 18m, p95: 25m}}
      - {task_id: rank, upstream: [embed], map_count: 8, duration: 5m}
      - {task_id: publish, upstream: [rank], queue: exports, duration: 3m}
  - dag_id: fraud_scores
    owner: machine-learning
    schedule: "*/15 * * * *"
    max_active_runs: 1
    tasks:
      - {task_id: score, priority_weight: 20, duration: {median: 90s, p95: 3m}}
      - {task_id: flag_orders, upstream: [score], pool: orders_db, uses: [orders-db], priority_weight: 20, duration: 30s}
  - dag_id: search_index
    owner: storefront
    schedule: "40 */2 * * *"
    tasks:
      - {task_id: export_products, pool: lake, duration: 4m}
      - {task_id: reindex, upstream: [export_products], map_count: 4, duration: 6m}
      - {task_id: swap_alias, upstream: [reindex], duration: 10s}
  - dag_id: product_feeds
    owner: storefront
    schedule: "0 8 * * *"
    tasks:
      - {task_id: build, pool: lake, duration: 5m}
      - {task_id: send, upstream: [build], map_count: 5, pool: partner_sftp, queue: exports, duration: 2m}
  - dag_id: sitemap
    owner: storefront
    schedule: "@daily"
    tasks:
      - {task_id: generate, duration: 3m}
  - dag_id: carrier_tracking
    owner: supply-chain
    schedule: "25 * * * *"
    tasks:
      - {task_id: poll, map_count: 4, queue: ingest, duration: {median: 1m, p95: 3m}}
      - {task_id: update_orders, upstream: [poll], pool: orders_db, uses: [orders-db], duration: 1m}
  - dag_id: supplier_orders
    owner: supply-chain
    schedule: "0 10 * * 1-5"
    tasks:
      - {task_id: propose, pool: warehouse, duration: 5m}
      - {task_id: send, upstream: [propose], pool: partner_sftp, queue: exports, duration: 2m}
      - {task_id: warn_buyers, upstream: [propose, send], trigger_rule: one_failed, duration: 10s}
  - dag_id: erp_export
    owner: supply-chain
    schedule: "0 22 * * *"
    tasks:
      - {task_id: export, pool: legacy_erp, queue: exports, duration: 12m}
  - dag_id: data_quality
    owner: analytics
    schedule: "30 6 * * *"
    deadline: 30m
    tasks:
      - {task_id: check, map_count: 10, pool: lake, duration: {median: 1m, p95: 2m}}
      - {task_id: summarise, upstream: [check], trigger_rule: all_done, duration: 30s}
  - dag_id: dashboards_refresh
    owner: analytics
    schedule: "0 7-19/3 * * 1-5"
    tasks:
      - {task_id: refresh, map_count: 3, pool: warehouse, duration: 2m}
  - dag_id: erasure_requests
    owner: data-platform
    tasks:
      - {task_id: find_records, pool: lake, duration: 6m}
      - {task_id: erase, upstream: [find_records], pool: lake, pool_slots: 2, duration: 10m}
      - {task_id: confirm, upstream: [erase], duration: 20s}
  - dag_id: lake_vacuum
    owner: data-platform
    schedule: "0 23 * * 6"
    tasks:
      - {task_id: vacuum, map_count: 6, pool: lake, pool_slots: 2, duration: {median: 12m, p95: 20m}}
  - dag_id: metadata_cleanup
    owner: data-platform
    schedule: "@weekly"
    tasks:
      - {task_id: clean, duration: 8m}
  - dag_id: loyalty_points_v1
    owner: growth
    schedule: "@daily"
    paused: true
    tasks:
      - {task_id: recalculate, pool: loyalty_db, duration: 15m}
backfills:
  - {dag_id: ad_spend, runs: 60, max_active_runs: 2}
