from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("store", "0003_plans_become_layers")]

    operations = [
        migrations.RemoveField(
            model_name="source",
            name="covers",
        ),
        migrations.RemoveField(
            model_name="source",
            name="learnt",
        ),
        migrations.RemoveField(
            model_name="source",
            name="unknown",
        ),
    ]
