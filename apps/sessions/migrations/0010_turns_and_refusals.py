from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("gpu_sessions", "0009_keep_base_paths"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="refusal",
            field=models.TextField(blank=True, db_default="", help_text="Why its node would not take its pod."),
        ),
        migrations.AddField(
            model_name="run",
            name="turn_ends_at",
            field=models.DateTimeField(blank=True, help_text="Until then it holds up its node's next pod.", null=True),
        ),
    ]
