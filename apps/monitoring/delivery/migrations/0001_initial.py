import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import apps.core.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("fleet", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="AllowedHost",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("hst"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "origin",
                    models.CharField(
                        help_text="As in https://metrics.example.org:9009. Teams choose the path, the headers and the labels.",
                        max_length=300,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\Ahttps?://([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*|\\[[0-9a-f:]+\\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[A-Za-z0-9/._~%:-]*)?\\Z",
                                "Give an http or https URL, with a lower-case host and no login or query.",
                            )
                        ],
                    ),
                ),
                ("note", models.CharField(blank=True, max_length=500)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "group",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty is every group.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="allowed_hosts",
                        to="accounts.group",
                    ),
                ),
            ],
            options={
                "ordering": ["origin"],
            },
        ),
        migrations.CreateModel(
            name="MetricAccess",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("mac"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("namespace", models.CharField(editable=False, max_length=63)),
                ("name", models.CharField(max_length=253)),
                (
                    "resource_uid",
                    models.CharField(blank=True, editable=False, max_length=64, verbose_name="resource UID"),
                ),
                ("spec", models.JSONField(blank=True, default=dict, editable=False)),
                ("revision", models.PositiveBigIntegerField(default=1, editable=False)),
                ("secrets_reference", models.CharField(blank=True, editable=False, max_length=30)),
                ("refusal", models.TextField(blank=True, editable=False)),
                (
                    "isolation_lifted",
                    models.BooleanField(
                        default=False,
                        help_text="Deliver every tenant's series, as metricIsolation: false asks. Changing the spec takes this back.",
                    ),
                ),
                (
                    "extra_series",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="Allowed on top of the group's cap.",
                        validators=[django.core.validators.MaxValueValidator(100000)],
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("due_at", models.DateTimeField(blank=True, db_index=True, editable=False, null=True)),
                ("leased_until", models.DateTimeField(blank=True, editable=False, null=True)),
                ("collected_until", models.DateTimeField(blank=True, editable=False, null=True)),
                ("series_count", models.PositiveIntegerField(default=0, editable=False, verbose_name="series")),
                ("matched", models.JSONField(blank=True, default=list, editable=False)),
                ("unmatched", models.JSONField(blank=True, default=list, editable=False)),
                ("error", models.TextField(blank=True, editable=False)),
                ("last_gap", models.TextField(blank=True, editable=False)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="metric_accesses", to="fleet.cluster"
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="metric_accesses", to="accounts.group"
                    ),
                ),
            ],
            options={
                "verbose_name": "metric delivery",
                "verbose_name_plural": "metric deliveries",
                "ordering": ["name", "id"],
            },
        ),
        migrations.CreateModel(
            name="Cursor",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("replica", models.CharField(max_length=500)),
                ("disk", models.CharField(blank=True, max_length=400)),
                ("is_current", models.BooleanField(default=True)),
                ("delivered_until", models.DateTimeField()),
                ("spec", models.JSONField(blank=True, default=dict)),
                ("series_count", models.PositiveIntegerField(default=0, verbose_name="series")),
                ("failures", models.PositiveIntegerField(default=0)),
                ("crashes", models.PositiveIntegerField(default=0)),
                ("retry_at", models.DateTimeField(blank=True, null=True)),
                ("error", models.TextField(blank=True)),
                (
                    "access",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cursors",
                        to="metric_delivery.metricaccess",
                    ),
                ),
            ],
            options={
                "ordering": ["replica"],
            },
        ),
        migrations.AddConstraint(
            model_name="metricaccess",
            constraint=models.UniqueConstraint(
                condition=models.Q(("resource_uid", ""), _negated=True),
                fields=("cluster", "resource_uid"),
                name="resource_taken_in_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="metricaccess",
            constraint=models.UniqueConstraint(
                condition=models.Q(("resource_uid", "")),
                fields=("group", "name"),
                name="delivery_name_unique_in_group",
                violation_error_message="The group already has a delivery of this name.",
            ),
        ),
        migrations.AddConstraint(
            model_name="cursor",
            constraint=models.UniqueConstraint(fields=("access", "replica"), name="one_cursor_per_replica"),
        ),
    ]
