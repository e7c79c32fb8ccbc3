from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("gpu_sessions", "0020_sessionshare_is_for_staff"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="is_from_staff",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="A group's template made it, so it may run what its staff left.",
            ),
        ),
    ]
