from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("fleet", "0011_changed_drains"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="device",
            options={"ordering": ["node_id", "index"], "verbose_name": "card"},
        ),
    ]
