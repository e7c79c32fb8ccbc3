import datetime

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("fleet", "0001_initial"),
        ("gpu_sessions", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ClusterWatch",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="fleet.cluster",
                    ),
                ),
                ("swept_at", models.DateTimeField(blank=True, null=True)),
                ("problem", models.TextField(blank=True, help_text="In the latest sweep.")),
                (
                    "last_blind",
                    models.JSONField(blank=True, default=dict, help_text="When each kind of trouble was last seen."),
                ),
            ],
            options={
                "verbose_name": "watched cluster",
            },
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="watch",
                        serialize=False,
                        to="gpu_sessions.run",
                    ),
                ),
                ("measured_at", models.DateTimeField(blank=True, null=True)),
                ("asked_at", models.DateTimeField(blank=True, null=True, verbose_name="apps asked")),
                ("signs", models.JSONField(blank=True, default=dict)),
                ("quiet_since", models.DateTimeField(blank=True, null=True)),
                ("gpu_quiet_since", models.DateTimeField(blank=True, null=True, verbose_name="GPU quiet since")),
                (
                    "gap_seconds",
                    models.JSONField(blank=True, default=list, verbose_name="gaps between bursts (seconds)"),
                ),
                ("cpu_seconds", models.FloatField(default=0, verbose_name="CPU seconds")),
                ("cpu_counted_at", models.DateTimeField(blank=True, null=True, verbose_name="CPU counted")),
                ("pause_at", models.DateTimeField(blank=True, help_text="As announced to the owner.", null=True)),
                (
                    "cause",
                    models.CharField(
                        blank=True, choices=[("idle", "Idle"), ("gpu_unused", "GPU unused")], max_length=20
                    ),
                ),
                (
                    "kept_at",
                    models.DateTimeField(
                        blank=True, help_text="When its owner last asked to keep it running.", null=True
                    ),
                ),
                ("kept_until", models.DateTimeField(blank=True, null=True)),
                ("kept_for", models.DurationField(default=datetime.timedelta)),
            ],
            options={
                "verbose_name": "watched run",
            },
        ),
        migrations.CreateModel(
            name="Reclamation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("cause", models.CharField(choices=[("idle", "Idle"), ("gpu_unused", "GPU unused")], max_length=20)),
                ("quiet_since", models.DateTimeField()),
                ("paused_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "runtime_left",
                    models.DurationField(blank=True, help_text="Until its maximum runtime, if it had one.", null=True),
                ),
                ("is_dry_run", models.BooleanField(default=False, verbose_name="dry run")),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="gpu_sessions.run"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "constraints": [
                    models.UniqueConstraint(fields=("run", "quiet_since", "is_dry_run"), name="reclaimed_once")
                ],
            },
        ),
    ]
