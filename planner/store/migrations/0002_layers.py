import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="alertoverride",
            name="first_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="backfill",
            name="first_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="change",
            name="is_quiet",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="change",
            name="restated",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="dag",
            name="first_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="dependency",
            name="first_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="incident",
            name="first_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="pool",
            name="first_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="revision",
            name="overruled",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="source",
            name="claims",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="source",
            name="left_unread",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="source",
            name="position",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="source",
            name="questions",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="task",
            name="first_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="waiver",
            name="first_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="workergroup",
            name="first_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.CreateModel(
            name="PreviewedChange",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("key", models.TextField()),
                ("before", models.JSONField(null=True)),
                ("after", models.JSONField(null=True)),
                ("restated", models.JSONField(null=True)),
                ("is_quiet", models.BooleanField(default=False)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="previewed_changes", to="store.job"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="RemovedPart",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("key", models.TextField()),
                ("first_id", models.BigIntegerField()),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="removed_parts", to="store.plan"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LayerPiece",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("layer", models.CharField(max_length=20)),
                ("dag_id", models.TextField()),
                ("stamp", models.BigIntegerField()),
                ("data", models.TextField()),
                (
                    "plan",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="store.plan"),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("plan", "dag_id", "layer"), name="one_piece_per_dag_and_layer")
                ],
            },
        ),
    ]
