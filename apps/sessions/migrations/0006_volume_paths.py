import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("gpu_sessions", "0005_limits_and_job_rates"),
        ("storage", "0002_revoked_grants"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="volumes",
            field=models.JSONField(
                blank=True,
                default=dict,
                db_default={},
                help_text="By id, those that it was submitted with, and whether to write to each.",
            ),
        ),
        migrations.CreateModel(
            name="VolumePath",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("folder", models.CharField(max_length=64)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="paths",
                        to="gpu_sessions.session",
                    ),
                ),
                (
                    "volume",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="storage.volume",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(fields=("session", "volume"), name="one_path_per_volume"),
                    models.UniqueConstraint(fields=("session", "folder"), name="one_volume_per_path"),
                ],
            },
        ),
    ]
