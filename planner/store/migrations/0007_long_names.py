"""Let PostgreSQL store the longest names.

An entry of its usual index holds 2,704 bytes. A name can take 1,024, and some keys join three or more. Indexes that
had such a key only for sorting lose it, and unique keys move to hash indexes, which have no limit. Their names stay,
so later migrations can drop them as usual. SQLite has no such limit, and keeps its indexes.
"""

from typing import Any

from django.db import migrations

INDEXES = [
    ("store_task", "store_task_plan_id_f87493_idx", "dag_id"),
    ("store_task", "store_task_plan_id_5b1d0f_idx", "pool"),
    ("store_task", "store_task_plan_id_c6b836_idx", "queue"),
    ("store_waiting", "store_waiti_plan_id_9f668b_idx", "since"),
]
UNIQUE_KEYS = [
    ("store_finding", "one_finding_per_key"),
    ("store_waiting", "one_waiting_per_key"),
    ("store_missedwait", "one_missedwait_per_key"),
]


def make_room(apps: Any, editor: Any) -> None:
    if editor.connection.vendor != "postgresql":
        return
    for table, name, column in INDEXES:
        editor.execute(f"DROP INDEX {name}")
        editor.execute(f"CREATE INDEX {name} ON {table} (plan_id, {column})")
    for table, name in UNIQUE_KEYS:
        editor.execute(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
        editor.execute(
            f"ALTER TABLE {table} ADD CONSTRAINT {name} EXCLUDE USING hash ((plan_id::text || '/' || key) WITH =)"
        )
    editor.execute("CREATE INDEX IF NOT EXISTS store_finding_key_hash ON store_finding USING hash (key)")


class Migration(migrations.Migration):
    dependencies = [("store", "0006_missed_waits")]

    operations = [migrations.RunPython(make_room, migrations.RunPython.noop)]
