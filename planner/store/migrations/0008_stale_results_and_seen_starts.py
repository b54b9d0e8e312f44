"""Record the history that a job ran on, and the last start that a poll really saw."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0007_long_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="gauge",
            name="seen_start",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="history_stamp",
            field=models.BigIntegerField(default=0),
        ),
    ]
