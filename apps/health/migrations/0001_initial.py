import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import apps.core.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("fleet", "0001_initial"),
        ("gpu_sessions", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="NodeWatch",
            fields=[
                (
                    "node",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="watch",
                        serialize=False,
                        to="fleet.node",
                    ),
                ),
                ("cards_at", models.DateTimeField(blank=True, null=True, verbose_name="agent reported")),
                ("plugin_at", models.DateTimeField(blank=True, null=True, verbose_name="device plugin reported")),
                ("exporter_problem", models.TextField(blank=True, help_text="Why AMD's exporter does not answer.")),
                (
                    "exporter_failed_at",
                    models.DateTimeField(blank=True, null=True, verbose_name="exporter last failed"),
                ),
                ("admins_know", models.BooleanField(default=False)),
            ],
            options={
                "verbose_name": "watched node",
            },
        ),
        migrations.CreateModel(
            name="XidWatch",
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
                ("read_at", models.DateTimeField(blank=True, null=True)),
                ("problem", models.TextField(blank=True, help_text="In the latest try.")),
            ],
            options={
                "verbose_name": "DCGM reading",
            },
        ),
        migrations.CreateModel(
            name="DeviceHealth",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("dev"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "kind",
                    models.CharField(choices=[("gpu", "GPU"), ("nic", "NIC"), ("unnamed", "Unnamed")], max_length=10),
                ),
                ("name", models.CharField(help_text="A UUID, a PCI address or AMD's number.", max_length=317)),
                ("resource", models.CharField(max_length=317)),
                ("returned_at", models.DateTimeField(blank=True, null=True, verbose_name="last returned to service")),
                (
                    "reporter",
                    models.CharField(
                        choices=[
                            ("dcgm", "DCGM"),
                            ("agent", "the agent"),
                            ("hami", "HAMi"),
                            ("plugin", "the device plugin"),
                            ("label", "AMD's node label"),
                            ("kubelet", "the kubelet"),
                        ],
                        max_length=10,
                    ),
                ),
                ("reported_at", models.DateTimeField(blank=True, null=True)),
                ("failing_since", models.DateTimeField(blank=True, null=True)),
                ("is_listed", models.BooleanField(default=True)),
                (
                    "temperature_celsius",
                    models.SmallIntegerField(blank=True, null=True, verbose_name="temperature (°C)"),
                ),
                (
                    "corrected_ecc_errors",
                    models.PositiveBigIntegerField(blank=True, null=True, verbose_name="corrected ECC errors"),
                ),
                (
                    "uncorrected_ecc_errors",
                    models.PositiveBigIntegerField(blank=True, null=True, verbose_name="uncorrected ECC errors"),
                ),
                ("dcgm_memory", models.JSONField(blank=True, default=dict)),
                ("dcgm_quiet_at", models.DateTimeField(blank=True, null=True)),
                (
                    "card",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="health",
                        to="fleet.device",
                    ),
                ),
                (
                    "holder",
                    models.ForeignKey(
                        blank=True,
                        help_text="Of a NIC.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="gpu_sessions.run",
                    ),
                ),
                (
                    "node",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="device_healths", to="fleet.node"
                    ),
                ),
            ],
            options={
                "verbose_name": "device",
                "ordering": ["node_id", "kind", "name"],
            },
        ),
        migrations.CreateModel(
            name="Fault",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("flt"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("opened_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "failed_at",
                    models.DateTimeField(blank=True, help_text="Empty if it was only fenced by hand.", null=True),
                ),
                ("reason", models.TextField(blank=True)),
                ("xid", models.PositiveSmallIntegerField(blank=True, help_text="The first fatal one.", null=True)),
                ("last_xid_at", models.DateTimeField(blank=True, null=True, verbose_name="last fatal Xid")),
                ("sources", models.JSONField(blank=True, default=list)),
                (
                    "hold",
                    models.CharField(
                        blank=True,
                        choices=[("admin", "An admin fenced it"), ("flapping", "It keeps failing")],
                        help_text="Why only an admin can return it.",
                        max_length=10,
                    ),
                ),
                ("note", models.CharField(blank=True, max_length=500)),
                ("boot_id", models.CharField(blank=True, max_length=64)),
                ("rebooted_at", models.DateTimeField(blank=True, null=True)),
                ("healthy_since", models.DateTimeField(blank=True, null=True)),
                ("healthy_until", models.DateTimeField(blank=True, null=True)),
                ("closed_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("reboot", "Its node restarted"),
                            ("probation", "It stayed healthy through its probation"),
                            ("admin", "An admin returned it"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "device",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="faults", to="health.devicehealth"
                    ),
                ),
                (
                    "runs",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Those whose owners have been told.",
                        related_name="+",
                        to="gpu_sessions.run",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="HealthEvent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("last_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("count", models.PositiveIntegerField(default=1)),
                (
                    "source",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("dcgm", "DCGM"),
                            ("agent", "the agent"),
                            ("hami", "HAMi"),
                            ("plugin", "the device plugin"),
                            ("label", "AMD's node label"),
                            ("kubelet", "the kubelet"),
                        ],
                        max_length=10,
                    ),
                ),
                ("xid", models.PositiveSmallIntegerField(blank=True, null=True)),
                ("message", models.TextField()),
                (
                    "device",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="history", to="health.devicehealth"
                    ),
                ),
            ],
            options={
                "verbose_name": "device event",
                "ordering": ["-id"],
            },
        ),
        migrations.AddConstraint(
            model_name="devicehealth",
            constraint=models.UniqueConstraint(fields=("node", "reporter", "kind", "name"), name="device_watched_once"),
        ),
        migrations.AddConstraint(
            model_name="fault",
            constraint=models.UniqueConstraint(
                condition=models.Q(("closed_at", None)), fields=("device",), name="one_open_fault"
            ),
        ),
    ]
