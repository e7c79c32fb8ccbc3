import django.core.serializers.json
import django.utils.timezone
from django.db import migrations, models

import apps.core.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=apps.core.ids.NewId("aud"),
                        editable=False,
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("action", models.CharField(db_index=True, max_length=50)),
                ("actor_id", models.CharField(blank=True, db_index=True, max_length=30)),
                ("actor", models.CharField(max_length=254)),
                ("target_id", models.CharField(blank=True, db_index=True, max_length=30)),
                ("target", models.CharField(max_length=254)),
                ("group_id", models.CharField(blank=True, db_index=True, max_length=30)),
                (
                    "before",
                    models.JSONField(blank=True, default=dict, encoder=django.core.serializers.json.DjangoJSONEncoder),
                ),
                (
                    "after",
                    models.JSONField(blank=True, default=dict, encoder=django.core.serializers.json.DjangoJSONEncoder),
                ),
                ("request_id", models.CharField(blank=True, max_length=30)),
                ("dedupe_key", models.CharField(blank=True, editable=False, max_length=64)),
            ],
            options={
                "verbose_name_plural": "audit log",
                "ordering": ["-id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("dedupe_key", ""), _negated=True),
                        fields=("dedupe_key",),
                        name="denial_recorded_once",
                    )
                ],
            },
        ),
    ]
