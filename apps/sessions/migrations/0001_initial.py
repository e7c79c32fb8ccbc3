import datetime

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import apps.core.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("catalog", "0001_initial"),
        ("credits", "0001_initial"),
        ("fleet", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Session",
            fields=[
                ("gpu_count", models.PositiveSmallIntegerField(default=0, verbose_name="cards")),
                ("gpu_memory_milli", models.PositiveSmallIntegerField(default=0)),
                ("gpu_cores_milli", models.PositiveSmallIntegerField(default=0)),
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("ses"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                (
                    "cluster_was_chosen",
                    models.BooleanField(default=False, help_text="By its owner, rather than by placement."),
                ),
                (
                    "gpu_later",
                    models.BooleanField(
                        default=False,
                        help_text="Its first run goes to a node that has cards.",
                        verbose_name="GPU later",
                    ),
                ),
                ("namespace", models.CharField(blank=True, help_text="Fixed by the first run.", max_length=63)),
                ("workspace_gib", models.PositiveIntegerField(verbose_name="workspace (GiB)")),
                (
                    "workspace_nodes",
                    models.JSONField(blank=True, help_text="The nodes that can mount it. Empty is any.", null=True),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("pausing", "Pausing"),
                            ("paused", "Paused"),
                            ("failed", "Failed"),
                            ("terminating", "Terminating"),
                            ("terminated", "Terminated"),
                        ],
                        default="queued",
                        max_length=20,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("state_changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "runtime_used",
                    models.DurationField(
                        default=datetime.timedelta, help_text="By ended runs, towards the maximum runtime."
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "purge_due_at",
                    models.DateTimeField(blank=True, db_index=True, null=True, verbose_name="files deleted after"),
                ),
                (
                    "cluster",
                    models.ForeignKey(
                        blank=True,
                        help_text="Fixed by the first run.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sessions",
                        to="fleet.cluster",
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="sessions", to="accounts.group"
                    ),
                ),
                (
                    "image",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="catalog.image"
                    ),
                ),
                (
                    "offering",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="catalog.offering",
                    ),
                ),
                (
                    "other_offerings",
                    models.ManyToManyField(
                        blank=True, help_text="These will do as well.", related_name="+", to="catalog.offering"
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sessions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "preset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="catalog.preset"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Allocation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "device",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="allocations", to="fleet.device"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LearnedDemand",
            fields=[
                ("id", models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False)),
                ("state", models.JSONField()),
            ],
            options={
                "verbose_name_plural": "learned demand",
                "constraints": [models.CheckConstraint(condition=models.Q(("id", 1)), name="one_learned_demand")],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("pausing", "Pausing"),
                            ("paused", "Paused"),
                            ("failed", "Failed"),
                            ("terminating", "Terminating"),
                            ("terminated", "Terminated"),
                        ],
                        max_length=20,
                    ),
                ),
                ("reason", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="timeline", to="gpu_sessions.session"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("gpu_count", models.PositiveSmallIntegerField(default=0, verbose_name="cards")),
                ("gpu_memory_milli", models.PositiveSmallIntegerField(default=0)),
                ("gpu_cores_milli", models.PositiveSmallIntegerField(default=0)),
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("run"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "phase",
                    models.CharField(
                        choices=[
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("stopping", "Stopping"),
                            ("lost", "Lost"),
                            ("ended", "Ended"),
                        ],
                        db_index=True,
                        default="starting",
                        max_length=20,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("cpu_millis", models.PositiveIntegerField()),
                ("memory_mib", models.PositiveIntegerField(verbose_name="memory (MiB)")),
                (
                    "resources",
                    models.JSONField(
                        blank=True, default=dict, help_text="A count of each kind.", verbose_name="other devices"
                    ),
                ),
                ("namespace", models.CharField(max_length=63)),
                ("image_reference", models.CharField(max_length=500)),
                (
                    "lease_until",
                    models.DateTimeField(blank=True, help_text="Until then its pod may yet be created.", null=True),
                ),
                (
                    "seen_at",
                    models.DateTimeField(blank=True, help_text="From then on it is never created again.", null=True),
                ),
                (
                    "pod_uid",
                    models.CharField(
                        blank=True, help_text="How a node's agent finds it.", max_length=36, verbose_name="pod UID"
                    ),
                ),
                ("url", models.CharField(blank=True, max_length=500, verbose_name="URL")),
                (
                    "gate",
                    models.CharField(
                        choices=[
                            ("plain", "Plain: the link carries the app's own token"),
                            ("traefik", "Traefik forward auth"),
                            ("nginx", "ingress-nginx annotations"),
                        ],
                        default="plain",
                        max_length=10,
                    ),
                ),
                ("gpu_rate_micros", models.PositiveBigIntegerField()),
                ("preset_rate_micros", models.PositiveBigIntegerField()),
                ("ready_at", models.DateTimeField(blank=True, null=True)),
                ("alive_at", models.DateTimeField(blank=True, null=True, verbose_name="last sign of life")),
                ("died_at", models.DateTimeField(blank=True, help_text="By its own record.", null=True)),
                ("posted_until", models.DateTimeField(blank=True, null=True)),
                ("charged_micros", models.PositiveBigIntegerField(default=0)),
                ("written_off_micros", models.PositiveBigIntegerField(default=0)),
                (
                    "faulty_periods",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="The start and end of each time that it spent on a faulty device.",
                    ),
                ),
                (
                    "refunded_micros",
                    models.PositiveBigIntegerField(default=0, help_text="Of what was charged, for those times."),
                ),
                ("admin_deadline", models.DateTimeField(blank=True, null=True)),
                (
                    "planned_stop_at",
                    models.DateTimeField(blank=True, help_text="As announced to the owner.", null=True),
                ),
                (
                    "stop_cause",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("requested", "Requested"),
                            ("credit", "Credit"),
                            ("max_runtime", "Max Runtime"),
                            ("admin", "Admin"),
                            ("no_access", "No Access"),
                            ("fault", "Fault"),
                            ("drain", "Drain"),
                            ("drain_terminate", "Drain Terminate"),
                            ("unschedulable", "Unschedulable"),
                            ("device_fault", "Device Fault"),
                            ("idle", "Idle"),
                            ("gpu_unused", "GPU unused"),
                        ],
                        max_length=20,
                    ),
                ),
                ("stopped_at", models.DateTimeField(blank=True, help_text="When gShare began to stop it.", null=True)),
                (
                    "node_is_off",
                    models.BooleanField(default=False, help_text="An admin's word, in place of the node's."),
                ),
                ("log_tail", models.TextField(blank=True)),
                (
                    "devices",
                    models.ManyToManyField(related_name="runs", through="gpu_sessions.Allocation", to="fleet.device"),
                ),
                (
                    "node",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="runs", to="fleet.node"
                    ),
                ),
                (
                    "offering",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="catalog.offering",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="runs", to="gpu_sessions.session"
                    ),
                ),
                (
                    "wallet",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="runs", to="credits.wallet"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ConnectLink",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("expires_at", models.DateTimeField(db_index=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="gpu_sessions.run"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="allocation",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="allocations", to="gpu_sessions.run"
            ),
        ),
        migrations.CreateModel(
            name="Reservation",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="reservation",
                        serialize=False,
                        to="gpu_sessions.session",
                    ),
                ),
                ("device_ids", models.JSONField(blank=True, default=list, verbose_name="cards")),
                ("made_at", models.DateTimeField()),
                (
                    "node",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="fleet.node"),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["state", "state_changed_at"], name="session_queue"),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("gpu_cores_milli", 0), ("gpu_count", 0), ("gpu_memory_milli", 0), ("offering", None)),
                    models.Q(
                        ("gpu_cores_milli__range", (1, 1000)),
                        ("gpu_count__range", (1, 8)),
                        ("gpu_memory_milli__range", (1, 1000)),
                        ("offering__isnull", False),
                    ),
                    _connector="OR",
                ),
                name="session_gpu_is_coherent",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["stopped_at", "stop_cause"], name="run_stops"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("gpu_cores_milli", 0), ("gpu_count", 0), ("gpu_memory_milli", 0), ("offering", None)),
                    models.Q(
                        ("gpu_cores_milli__range", (1, 1000)),
                        ("gpu_count__range", (1, 8)),
                        ("gpu_memory_milli__range", (1, 1000)),
                        ("offering__isnull", False),
                    ),
                    _connector="OR",
                ),
                name="run_gpu_is_coherent",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("phase", "ended"), _negated=True),
                fields=("session",),
                name="one_live_run_per_session",
            ),
        ),
        migrations.AddConstraint(
            model_name="allocation",
            constraint=models.UniqueConstraint(fields=("run", "device"), name="card_allocated_once_per_run"),
        ),
    ]
