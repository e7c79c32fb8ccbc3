from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reports", "0003_group_moves"),
    ]

    operations = [
        migrations.AddField(
            model_name="taskrecord",
            name="rested_at",
            field=models.DateTimeField(
                blank=True, help_text="When it last waited for a restore's confirmation.", null=True
            ),
        ),
    ]
