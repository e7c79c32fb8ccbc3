import re
from pathlib import Path

from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def copy_files_in(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """The files stay. Where this cannot see them, `secret_store.adopt_files` does the same in a process that can."""
    secrets = apps.get_model("core", "StoredSecret").objects.using(editor.connection.alias)
    for path in Path(settings.DATA_DIR, "secrets").glob("sec_*"):
        try:
            ciphertext = path.read_text("ascii")
        except (OSError, ValueError):
            continue
        if ciphertext and re.fullmatch("sec_[0-9A-Z]{26}", path.name):
            secrets.get_or_create(reference=path.name, defaults={"ciphertext": ciphertext})


def copy_rows_out(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for secret in apps.get_model("core", "StoredSecret").objects.using(editor.connection.alias).iterator():
        path = Path(settings.DATA_DIR, "secrets", secret.reference)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(secret.ciphertext)


class Migration(migrations.Migration):
    dependencies = [("core", "0002_secrets_and_restores")]

    operations = [migrations.RunPython(copy_files_in, copy_rows_out)]
