from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0008_stale_results_and_seen_starts"),
    ]

    operations = [
        migrations.AddField(
            model_name="plan",
            name="headlines",
            field=models.JSONField(default=dict),
        ),
    ]
