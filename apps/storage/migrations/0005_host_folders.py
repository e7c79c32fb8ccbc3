import django.core.validators
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_consent_and_credentials"),
        ("fleet", "0006_agents_memory"),
        ("storage", "0004_counted_sizes"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="volume",
            name="volume_has_one_source",
        ),
        migrations.AddField(
            model_name="volume",
            name="host_folder",
            field=models.CharField(
                blank=True,
                db_default="",
                default="",
                max_length=1000,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A/[^\\x00-\\x1f]*\\Z", "Give a whole path, as in /srv/datasets."
                    )
                ],
            ),
        ),
        migrations.AddConstraint(
            model_name="volume",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("claim", ""),
                        ("group__isnull", False),
                        ("host_folder", ""),
                        ("nfs_export", ""),
                        ("size_gib__isnull", False),
                        ("storage_class__isnull", False),
                    ),
                    models.Q(
                        models.Q(
                            models.Q(
                                models.Q(("nfs_export", ""), ("claim", ""), _connector="XOR"), ("host_folder", "")
                            ),
                            models.Q(models.Q(("host_folder", ""), _negated=True), ("claim", ""), ("nfs_export", "")),
                            _connector="OR",
                        ),
                        ("group", None),
                        ("owner", None),
                        ("size_gib", None),
                        ("storage_class", None),
                    ),
                    _connector="OR",
                ),
                name="volume_has_one_source",
                violation_error_message="Give either an NFS export or a claim, or else a folder of this machine.",
            ),
        ),
    ]
