from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("gpu_sessions", "0003_jobs"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="kept_gpu_rate_micros",
            field=models.PositiveBigIntegerField(blank=True, help_text="While it waits to restart unasked.", null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="kept_preset_rate_micros",
            field=models.PositiveBigIntegerField(blank=True, null=True),
        ),
    ]
