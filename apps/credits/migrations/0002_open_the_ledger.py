from typing import Any

from django.db import migrations

from apps.core.append_only import make_append_only


def create_system_wallet(apps: Any, _editor: object) -> None:
    apps.get_model("credits", "Wallet").objects.get_or_create(id="wal_" + "0" * 26)


class Migration(migrations.Migration):
    dependencies = [("credits", "0001_initial")]
    operations = [
        make_append_only("credits_transfer"),
        make_append_only("credits_entry"),
        migrations.RunPython(create_system_wallet, migrations.RunPython.noop),
    ]
