import django.db.models.deletion
import django.utils.timezone
from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models


def move_files(apps: Apps, schema_editor: object) -> None:
    """A file whose encoding was a guess was kept among its rows."""
    for upload in apps.get_model("onboarding", "Import").objects.filter(applied_at=None).iterator(chunk_size=10):
        if isinstance(upload.rows, dict):
            upload.source = {"file": upload.rows["file"], "encoding": upload.rows["encoding"], "choices": {}}
            upload.rows = upload.rows["rows"]
            upload.save()


class Migration(migrations.Migration):
    dependencies = [
        ("onboarding", "0003_mark_unconfirmed_and_unsent"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="import",
            name="layout",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="import",
            name="source",
            field=models.JSONField(
                blank=True, help_text="The file and the choices for it, until it is applied.", null=True
            ),
        ),
        migrations.CreateModel(
            name="ImportHabit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("shape", models.CharField(max_length=64)),
                ("columns", models.JSONField(help_text="What each heading means.")),
                ("roles", models.JSONField(help_text="What each role or status stands for.")),
                ("used_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("user", "shape"), name="one_import_habit_per_shape")],
            },
        ),
        migrations.RunPython(move_files, migrations.RunPython.noop),
    ]
