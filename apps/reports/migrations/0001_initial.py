import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("gpu_sessions", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="LedgerCheck",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("due_at", models.DateTimeField()),
                ("checked_at", models.DateTimeField(blank=True, null=True)),
                ("breaches", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="TaskRecord",
            fields=[
                ("name", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("runs", models.PositiveBigIntegerField(default=0)),
                ("failures", models.PositiveBigIntegerField(default=0)),
                ("total_seconds", models.FloatField(default=0)),
                ("last_seconds", models.FloatField(default=0)),
                ("succeeded_at", models.DateTimeField(blank=True, null=True, verbose_name="last success")),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="UsageHistory",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="gpu_sessions.run",
                    ),
                ),
                ("since", models.DateTimeField(blank=True, null=True)),
                ("until", models.DateTimeField(blank=True, null=True)),
                ("point_seconds", models.PositiveIntegerField(default=60)),
                ("points", models.BinaryField(default=bytes)),
            ],
            options={
                "verbose_name_plural": "usage histories",
            },
        ),
        migrations.CreateModel(
            name="UsageReading",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("since", models.DateTimeField()),
                ("until", models.DateTimeField(db_index=True)),
                ("gpu_percent", models.FloatField(blank=True, null=True, verbose_name="GPU (%)")),
                ("gpu_memory_bytes", models.FloatField(blank=True, null=True, verbose_name="GPU memory (bytes)")),
                ("cpu_cores", models.FloatField(blank=True, null=True, verbose_name="CPUs")),
                ("memory_bytes", models.FloatField(blank=True, null=True, verbose_name="memory (bytes)")),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="gpu_sessions.run"
                    ),
                ),
            ],
        ),
    ]
