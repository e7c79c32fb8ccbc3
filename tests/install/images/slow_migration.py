from pathlib import Path

from django.db import migrations

LOCK = 4242


class Migration(migrations.Migration):
    dependencies = [("fleet", path.stem) for path in Path(__file__).parent.glob("0*.py")]
    # It stands for long work, which gShare's bound on waits for a lock would not cut off.
    operations = [migrations.RunSQL(["SET LOCAL lock_timeout = 0", f"SELECT pg_advisory_xact_lock({LOCK})"])]
