from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenant_metrics", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="namespacebinding",
            name="history_from",
            field=models.DateTimeField(
                blank=True,
                help_text="The group cannot read anything older. Empty is since the namespace was made or last unbound.",
                null=True,
            ),
        ),
    ]
