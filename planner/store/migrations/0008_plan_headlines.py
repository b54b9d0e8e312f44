from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0007_long_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="plan",
            name="headlines",
            field=models.JSONField(default=dict),
        ),
    ]
