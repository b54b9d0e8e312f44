"""Name the columns for what they hold: "capacity" now means only the size of a limit."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0009_plan_headlines")]

    operations = [
        migrations.RenameField("plan", "capacity_wanted", "demand_wanted"),
        migrations.RenameField("plan", "capacity_stored", "demand_stored"),
        migrations.RenameField("queueuse", "gravity", "status_order"),
        migrations.RemoveIndex("task", "store_task_plan_id_d68307_idx"),
        migrations.RenameField("task", "gravity", "verdict_order"),
        migrations.AddIndex("task", models.Index(fields=["plan", "verdict_order", "key"], name="tasks_by_verdict")),
    ]
