from pathlib import Path

from django.db import migrations

LOCK = 4242


class Migration(migrations.Migration):
    dependencies = [("fleet", path.stem) for path in Path(__file__).parent.glob("0*.py")]
    operations = [migrations.RunSQL(f"SELECT pg_advisory_xact_lock({LOCK})")]
