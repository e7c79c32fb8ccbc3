from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0003_gateway"),
    ]

    operations = [
        migrations.AddField(
            model_name="node",
            name="agents_cuda_version",
            field=models.CharField(blank=True, db_default="", default="", editable=False, max_length=20),
        ),
    ]
