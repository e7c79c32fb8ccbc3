import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import apps.core.ids


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_consent_and_credentials"),
        ("gpu_sessions", "0007_keep_volume_paths"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="base_path",
            field=models.CharField(
                db_default="/", default="/", help_text="JupyterLab's, in its address.", max_length=64
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="relay_address",
            field=models.CharField(blank=True, db_default="", help_text="How a gateway finds it.", max_length=4096),
        ),
        migrations.CreateModel(
            name="Visit",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("vis"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("browser", "Browser"), ("ssh", "SSH"), ("program", "Program")], max_length=10
                    ),
                ),
                ("port", models.PositiveIntegerField(default=0, help_text="0 is the whole session.")),
                ("url", models.CharField(max_length=500, verbose_name="URL")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("entered_at", models.DateTimeField(blank=True, null=True)),
                ("sign_in", models.CharField(blank=True, editable=False, max_length=40)),
                ("times_reset", models.PositiveIntegerField(editable=False)),
                ("cookie_digest", models.CharField(blank=True, editable=False, max_length=64)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="visits", to="gpu_sessions.run"
                    ),
                ),
                (
                    "token",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.apitoken",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.AddField(
            model_name="connectlink",
            name="visit",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="gpu_sessions.visit"
            ),
        ),
        migrations.CreateModel(
            name="OriginPort",
            fields=[
                ("number", models.PositiveIntegerField(primary_key=True, serialize=False)),
                ("port", models.PositiveIntegerField(default=0, help_text="In the session. 0 is its apps.")),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="gpu_sessions.session",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
                "constraints": [models.UniqueConstraint(fields=("session", "port"), name="one_origin_per_port")],
            },
        ),
        migrations.CreateModel(
            name="SessionShare",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("shr"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("port", models.PositiveIntegerField(default=0, help_text="0 is the whole session.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(db_index=True)),
                (
                    "group",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.group",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="shares", to="gpu_sessions.session"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("group", None), ("user__isnull", False)),
                            models.Q(("group__isnull", False), ("user", None)),
                            _connector="OR",
                        ),
                        name="session_shared_with_person_or_group",
                    ),
                    models.UniqueConstraint(fields=("session", "port", "user"), name="one_session_share_per_person"),
                    models.UniqueConstraint(fields=("session", "port", "group"), name="one_session_share_per_group"),
                ],
            },
        ),
        migrations.AlterField(model_name="run", name="gate", field=models.CharField(db_default="plain", max_length=10)),
        migrations.AlterField(model_name="run", name="url", field=models.CharField(db_default="", max_length=500)),
    ]
