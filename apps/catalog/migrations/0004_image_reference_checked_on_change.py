from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0003_own_images"),
    ]

    operations = [
        migrations.AlterField(
            model_name="image",
            name="reference",
            field=models.CharField(max_length=500),
        ),
    ]
