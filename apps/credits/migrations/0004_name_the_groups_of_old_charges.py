from typing import Any

from django.db import migrations
from django.db.models import OuterRef, Subquery

from apps.core.append_only import make_append_only

_TRIGGER: Any = make_append_only("credits_transfer")


def name_groups(apps: Any, editor: Any) -> None:
    runs = apps.get_model("gpu_sessions", "Run").objects.order_by()
    group = Subquery(runs.filter(pk=OuterRef("reference")).values("session__group"))
    _TRIGGER.reverse_code(apps, editor)
    for name in ("Transfer", "Hold"):
        apps.get_model("credits", name).objects.filter(reference__in=runs.values("pk")).update(group_id=group)
    _TRIGGER.code(apps, editor)


class Migration(migrations.Migration):
    dependencies = [("credits", "0003_delegation"), ("gpu_sessions", "0001_initial")]
    operations = [migrations.RunPython(name_groups, migrations.RunPython.noop)]
