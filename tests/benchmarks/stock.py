"""What one would write without Slotwise: nested DRF serializers, saved with `bulk_create`. It checks no rules."""

import io

from django.db import connection, models, transaction
from rest_framework import serializers
from rest_framework.parsers import JSONParser


class StockDag(models.Model):
    dag_id = models.CharField(max_length=250, db_index=True)
    owner = models.CharField(max_length=250)
    schedule = models.CharField(max_length=250)

    class Meta:
        app_label = "benchmark"

    def __str__(self):
        return self.dag_id


class StockTask(models.Model):
    dag = models.ForeignKey(StockDag, models.CASCADE)
    task_id = models.CharField(max_length=250)
    upstream = models.JSONField()
    pool = models.CharField(max_length=250, db_index=True)
    pool_slots = models.PositiveIntegerField()
    queue = models.CharField(max_length=250, db_index=True)
    priority_weight = models.IntegerField()
    weight_rule = models.CharField(max_length=20)
    duration = models.FloatField()

    class Meta:
        app_label = "benchmark"

    def __str__(self):
        return self.task_id


class TaskSerializer(serializers.ModelSerializer):
    upstream = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = StockTask
        exclude = ["dag"]


class DagSerializer(serializers.ModelSerializer):
    tasks = TaskSerializer(many=True)

    class Meta:
        model = StockDag
        fields = "__all__"


def create_tables():
    with connection.schema_editor() as editor:
        editor.create_model(StockDag)
        editor.create_model(StockTask)


@transaction.atomic
def store(body):
    serializer = DagSerializer(data=JSONParser().parse(io.BytesIO(body))["dags"], many=True)
    serializer.is_valid(raise_exception=True)
    tasks = [dag.pop("tasks") for dag in serializer.validated_data]
    dags = StockDag.objects.bulk_create(StockDag(**dag) for dag in serializer.validated_data)
    StockTask.objects.bulk_create(StockTask(dag=d, **task) for d, own in zip(dags, tasks, strict=True) for task in own)
