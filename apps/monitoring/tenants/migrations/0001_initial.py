import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import apps.core.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("fleet", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="MetricsToken",
            fields=[
                ("name", models.CharField(max_length=100)),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("expires_at", models.DateTimeField()),
                ("last_used_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("revoked_at", models.DateTimeField(blank=True, editable=False, null=True)),
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("mtk"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "created_by",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="metrics_tokens", to="accounts.group"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Backend",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("bak"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.CharField(max_length=700)),
                (
                    "address",
                    models.CharField(help_text="A URL, or a path on the cluster's API server.", max_length=2000),
                ),
                (
                    "source",
                    models.CharField(choices=[("settings", "Settings"), ("discovery", "Discovery")], max_length=10),
                ),
                (
                    "found_under",
                    models.CharField(help_text="A digest of the cluster's settings at the time.", max_length=64),
                ),
                ("problem", models.TextField(blank=True)),
                ("checked_at", models.DateTimeField()),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="backends", to="fleet.cluster"
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
                "constraints": [models.UniqueConstraint(fields=("cluster", "address"), name="backend_listed_once")],
            },
        ),
        migrations.CreateModel(
            name="NamespaceBinding",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("bnd"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "namespace",
                    models.CharField(
                        max_length=63,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\\Z",
                                "Give one namespace's name: lower case, digits and -.",
                            )
                        ],
                    ),
                ),
                (
                    "history_from",
                    models.DateTimeField(
                        blank=True,
                        help_text="The group cannot read anything older. Empty is all of it, or all since another group gave it up.",
                        null=True,
                    ),
                ),
                (
                    "namespace_uid",
                    models.CharField(blank=True, editable=False, max_length=64, verbose_name="namespace UID"),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("ended_at", models.DateTimeField(blank=True, editable=False, null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="namespace_bindings",
                        to="fleet.cluster",
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="namespace_bindings",
                        to="accounts.group",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("ended_at", None)),
                        fields=("cluster", "namespace"),
                        name="namespace_bound_once",
                        violation_error_message="This namespace is already bound to a group. Unbind it first.",
                    )
                ],
            },
        ),
    ]
