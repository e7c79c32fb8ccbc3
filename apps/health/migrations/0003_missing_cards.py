from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("health", "0002_fenced_without_failing"),
    ]

    operations = [
        migrations.AddField(
            model_name="devicehealth",
            name="missing_since",
            field=models.DateTimeField(blank=True, help_text="Of a card that vanished under a run.", null=True),
        ),
    ]
