from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("storage", "0002_revoked_grants"),
    ]

    operations = [
        migrations.AddField(
            model_name="volume",
            name="next_rate_from",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="volume",
            name="next_rate_micros",
            field=models.PositiveBigIntegerField(blank=True, help_text="A rise, as announced.", null=True),
        ),
        migrations.AddField(
            model_name="volume",
            name="rent_is_waived",
            field=models.BooleanField(
                default=False, db_default=False, help_text="Its owner can no longer work in its group."
            ),
        ),
    ]
