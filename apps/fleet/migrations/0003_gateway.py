import django.core.validators
from django.db import migrations, models

import apps.fleet.validators


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0002_storage_classes"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="gateway_seen_at",
            field=models.DateTimeField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="cluster",
            name="gateway_token_digest",
            field=models.CharField(blank=True, db_default="", editable=False, max_length=64),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="allow_shared_origin",
            field=models.BooleanField(
                default=False,
                help_text="Accept that under paths, or on the console's hostname, one person's page can act as another person.",
            ),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="session_domain",
            field=models.CharField(
                blank=True,
                help_text="Leads to this cluster's gateway. *.domain gives each session its own host; a plain hostname puts sessions under paths. Empty has gShare's own gateway serve them, through the API server.",
                max_length=200,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A(\\*\\.)?[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?\\Z",
                        "Give a lower-case hostname with no scheme or path, such as *.gpu.example.org or gpu.example.org.",
                    )
                ],
            ),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="ingress_annotations",
            field=models.JSONField(
                blank=True,
                default=dict,
                help_text="A JSON object, added to the gateway's Ingress.",
                validators=[apps.fleet.validators.annotations],
            ),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="ingress_namespace",
            field=models.CharField(
                blank=True,
                help_text="Where the ingress controller runs. Narrows who can reach the gateway.",
                max_length=253,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*\\Z",
                        "Give a Kubernetes name: lower case, digits, - and dots.",
                    )
                ],
            ),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="tls_secret",
            field=models.CharField(
                blank=True,
                help_text="namespace/name of a certificate for the session domain. It is copied beside the gateway.",
                max_length=320,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?/[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*\\Z",
                        "Give a namespace and a name, as in ingress/wildcard-tls.",
                    )
                ],
                verbose_name="TLS secret",
            ),
        ),
        migrations.AlterField(
            model_name="cluster", name="gate", field=models.CharField(db_default="plain", max_length=10)
        ),
        migrations.AlterField(
            model_name="cluster", name="gate_url", field=models.CharField(db_default="", max_length=500)
        ),
        # The columns stay, since the last release serves from this database during an upgrade.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField(model_name="cluster", name="gate"),
                migrations.RemoveField(model_name="cluster", name="gate_url"),
            ]
        ),
    ]
