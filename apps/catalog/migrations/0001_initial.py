import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import apps.catalog.models
import apps.catalog.resources
import apps.core.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Image",
            fields=[
                ("name", models.CharField(max_length=100, unique=True)),
                ("enabled", models.BooleanField(default=True)),
                (
                    "is_default",
                    models.BooleanField(
                        default=False, help_text="Used when a request names none.", verbose_name="default"
                    ),
                ),
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("img"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "reference",
                    models.CharField(
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9][A-Za-z0-9._:/@-]*\\Z",
                                "Give an image reference such as registry.example.org/team/lab:1.2.",
                            )
                        ],
                    ),
                ),
                (
                    "cuda_version",
                    models.CharField(
                        blank=True,
                        help_text="Of the CUDA libraries inside. Leave empty if it has none.",
                        max_length=5,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[0-9]{1,2}\\.[0-9]{1,2}\\Z", "Give a CUDA version such as 12.4."
                            )
                        ],
                        verbose_name="CUDA version",
                    ),
                ),
                (
                    "apps",
                    models.JSONField(
                        default=apps.catalog.models.default_apps,
                        help_text="What it can be opened in.",
                        validators=[apps.catalog.models.validate_apps],
                    ),
                ),
                ("credentials_reference", models.CharField(blank=True, editable=False, max_length=30)),
            ],
            options={
                "ordering": ["-is_default", "name"],
            },
        ),
        migrations.CreateModel(
            name="Offering",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("off"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("gpu_model", models.CharField(editable=False, max_length=100, unique=True, verbose_name="GPU model")),
                ("memory_mib", models.PositiveIntegerField(editable=False, verbose_name="card memory (MiB)")),
                ("simulated", models.BooleanField(default=False, editable=False)),
                (
                    "hourly_rate_micros",
                    models.BigIntegerField(
                        help_text="Credits for one whole card. Running sessions keep the rate they began with.",
                        verbose_name="hourly rate",
                    ),
                ),
                (
                    "min_cuda_version",
                    models.CharField(
                        blank=True,
                        help_text="Images built for an older one are refused on this card.",
                        max_length=5,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[0-9]{1,2}\\.[0-9]{1,2}\\Z", "Give a CUDA version such as 12.4."
                            )
                        ],
                        verbose_name="oldest CUDA version",
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
            ],
            options={
                "ordering": ["gpu_model"],
            },
        ),
        migrations.CreateModel(
            name="Boost",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("bst"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("expires_at", models.DateTimeField(db_index=True)),
                ("note", models.CharField(blank=True, help_text="The person sees it.", max_length=500)),
                (
                    "extra_priority",
                    models.PositiveIntegerField(
                        default=0,
                        validators=[django.core.validators.MaxValueValidator(1000)],
                        verbose_name="extra priority",
                    ),
                ),
                (
                    "extra_sessions",
                    models.PositiveIntegerField(
                        default=0,
                        validators=[django.core.validators.MaxValueValidator(500)],
                        verbose_name="extra sessions at once",
                    ),
                ),
                ("extra_gpu_milli", models.BigIntegerField(default=0, verbose_name="extra GPUs")),
                ("extra_cpu_millis", models.BigIntegerField(default=0, verbose_name="extra CPUs")),
                (
                    "extra_memory_mib",
                    models.PositiveIntegerField(
                        default=0,
                        validators=[django.core.validators.MaxValueValidator(1073741824)],
                        verbose_name="extra memory (MiB)",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="boosts", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Preset",
            fields=[
                ("name", models.CharField(max_length=100, unique=True)),
                ("enabled", models.BooleanField(default=True)),
                (
                    "is_default",
                    models.BooleanField(
                        default=False, help_text="Used when a request names none.", verbose_name="default"
                    ),
                ),
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("pre"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("cpu_millis", models.BigIntegerField(verbose_name="CPUs")),
                (
                    "memory_mib",
                    models.PositiveIntegerField(
                        validators=[
                            django.core.validators.MinValueValidator(128),
                            django.core.validators.MaxValueValidator(67108864),
                        ],
                        verbose_name="memory (MiB)",
                    ),
                ),
                (
                    "resources",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="How many of each extended resource, such as amd.com/nic, a session gets.",
                        validators=[apps.catalog.resources.validate_resources],
                        verbose_name="other devices",
                    ),
                ),
                (
                    "hourly_rate_micros",
                    models.BigIntegerField(
                        default=0, help_text="Credits, on top of the GPU's.", verbose_name="hourly rate"
                    ),
                ),
            ],
            options={
                "ordering": ["-is_default", "cpu_millis", "memory_mib"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("cpu_millis__gt", 0)),
                        name="preset_has_cpu",
                        violation_error_message="A preset needs more than 0 CPUs.",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Policy",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("pol"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "scope",
                    models.CharField(
                        choices=[
                            ("user", "User"),
                            ("group", "Group"),
                            ("organization", "Organization"),
                            ("global", "Global"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "max_concurrent_sessions",
                    models.PositiveIntegerField(
                        blank=True,
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(500)],
                        verbose_name="sessions at once",
                    ),
                ),
                (
                    "max_gpu_milli",
                    models.BigIntegerField(
                        blank=True, help_text="A quarter card is 0.25.", null=True, verbose_name="GPUs at once"
                    ),
                ),
                ("max_cpu_millis", models.BigIntegerField(blank=True, null=True, verbose_name="CPUs at once")),
                (
                    "max_memory_mib",
                    models.PositiveIntegerField(
                        blank=True,
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(1073741824)],
                        verbose_name="memory at once (MiB)",
                    ),
                ),
                (
                    "max_workspace_gib",
                    models.PositiveIntegerField(
                        blank=True,
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(102400)],
                        verbose_name="workspace size (GiB)",
                    ),
                ),
                (
                    "idle_timeout_seconds",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="0 is never.",
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(31622400)],
                        verbose_name="idle timeout (seconds)",
                    ),
                ),
                (
                    "unused_gpu_timeout_seconds",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Pauses a session that holds a GPU without using it, even if it is otherwise busy. 0 is never.",
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(31622400)],
                        verbose_name="unused GPU timeout (seconds)",
                    ),
                ),
                (
                    "max_keep_running_seconds",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="How long in all an owner can put such a pause off, until the session works again. 0 is not at all.",
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(31622400)],
                        verbose_name="“keep running” cap (seconds)",
                    ),
                ),
                (
                    "max_runtime_seconds",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Counts running time only. 0 is no limit.",
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(31622400)],
                        verbose_name="maximum runtime (seconds)",
                    ),
                ),
                (
                    "spill_over",
                    models.BooleanField(
                        blank=True,
                        help_text="Whether those who have dedicated nodes may use shared ones too. Yes if unset.",
                        null=True,
                    ),
                ),
                (
                    "move_off_faulty_devices",
                    models.BooleanField(
                        blank=True,
                        help_text="Whether sessions are moved when their device fails, or only told. Yes if unset.",
                        null=True,
                    ),
                ),
                (
                    "priority",
                    models.SmallIntegerField(
                        blank=True,
                        help_text="Higher goes first in the queue. 0 if unset.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(-1000),
                            django.core.validators.MaxValueValidator(1000),
                        ],
                    ),
                ),
                (
                    "group",
                    models.OneToOneField(
                        blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, to="accounts.group"
                    ),
                ),
                (
                    "organization",
                    models.OneToOneField(
                        blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, to="accounts.organization"
                    ),
                ),
                (
                    "user",
                    models.OneToOneField(
                        blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "policies",
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("group", None), ("organization", None), ("scope", "global"), ("user", None)),
                            models.Q(
                                ("group", None),
                                ("organization__isnull", False),
                                ("scope", "organization"),
                                ("user", None),
                            ),
                            models.Q(
                                ("group__isnull", False), ("organization", None), ("scope", "group"), ("user", None)
                            ),
                            models.Q(
                                ("group", None), ("organization", None), ("scope", "user"), ("user__isnull", False)
                            ),
                            _connector="OR",
                        ),
                        name="policy_subject_matches_scope",
                        violation_error_message="Name the user, group or organization that the scope calls for, and no other.",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("scope", "global")),
                        fields=("scope",),
                        name="one_global_policy",
                        violation_error_message="There is already a global policy. Edit that one.",
                    ),
                ],
            },
        ),
    ]
