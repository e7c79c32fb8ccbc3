from typing import Any
from urllib.parse import urlsplit

from django.apps.registry import Apps
from django.db import migrations


def keep_base_paths(apps: Apps, schema_editor: object) -> None:
    runs: Any = apps.get_model("gpu_sessions", "Run").objects
    for pk, url in runs.exclude(phase="ended").filter(url__contains="/s/").values_list("pk", "url"):
        runs.filter(pk=pk).update(base_path=urlsplit(url).path)


class Migration(migrations.Migration):
    dependencies = [("gpu_sessions", "0008_gateway")]

    operations = [
        migrations.RunPython(keep_base_paths, migrations.RunPython.noop),
        # The columns stay, since the last release serves from this database during an upgrade.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField(model_name="run", name="gate"),
                migrations.RemoveField(model_name="run", name="url"),
            ]
        ),
    ]
