from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("gpu_sessions", "0015_sweeps"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="keeps_next_model",
            field=models.BooleanField(
                db_default=False, default=False, help_text="Its owner named no model, so it keeps the one that it gets."
            ),
        ),
    ]
