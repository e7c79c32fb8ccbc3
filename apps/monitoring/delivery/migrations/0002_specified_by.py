from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def find_in_audit_log(apps: Any, schema_editor: Any) -> None:
    entries = apps.get_model("audit", "AuditEntry").objects.exclude(actor_id="").order_by("-created_at", "-id")
    specifying = models.Q(action="metricaccess.create") | models.Q(
        action="metricaccess.update", after__has_key="revision"
    )
    deliveries = apps.get_model("metric_delivery", "MetricAccess").objects
    for pk in list(deliveries.filter(resource_uid="").values_list("pk", flat=True)):
        if entry := entries.filter(specifying, target_id=pk).first():
            deliveries.filter(pk=pk).update(specified_by=entry.actor_id, specified_at=entry.created_at)
    schema_editor.connection.check_constraints()  # PostgreSQL builds no index on a table that has checks pending.


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0005_allow_pruning"),
        ("metric_delivery", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="metricaccess",
            name="specified_at",
            field=models.DateTimeField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="metricaccess",
            name="specified_by",
            field=models.ForeignKey(
                blank=True,
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.RunPython(find_in_audit_log, migrations.RunPython.noop),
    ]
