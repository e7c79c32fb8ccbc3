from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("gpu_sessions", "0016_keeps_next_model"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="opened_at",
            field=models.DateTimeField(
                blank=True, help_text="When files were copied in ahead of a first run.", null=True
            ),
        ),
    ]
