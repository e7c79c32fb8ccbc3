from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.utils import timezone


def note_planned_drains(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    apps.get_model("fleet", "Node").objects.exclude(drain_at=None).update(drain_announced_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0010_passed_pools"),
    ]

    operations = [
        migrations.AddField(
            model_name="node",
            name="cordoned_for_drain",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="node",
            name="drain_announced_at",
            field=models.DateTimeField(blank=True, editable=False, null=True),
        ),
        migrations.RunPython(note_planned_drains, migrations.RunPython.noop),
    ]
