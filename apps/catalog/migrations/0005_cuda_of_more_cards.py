import re
from typing import Any

from django.db import migrations

from apps.catalog.cuda import first_release_for

# An offering of one of these got its version when it was made, so if it has none, an admin has cleared it.
KNOWN_BEFORE = {"B100", "B200", "GB200", "H100", "H200", "H800", "GH200", "L4", "L40", "L40S"}
KNOWN_BEFORE |= {"A10", "A10G", "A16", "A40", "A100", "A30", "A800", "T4", "V100"}


def fill_in(apps: Any, schema_editor: Any) -> None:
    for offering in apps.get_model("catalog", "Offering").objects.filter(min_cuda_version=""):
        if KNOWN_BEFORE.isdisjoint(re.split(r"[\s-]+", offering.gpu_model.upper())):
            offering.min_cuda_version = first_release_for(offering.gpu_model)
            offering.save(update_fields=["min_cuda_version"])


class Migration(migrations.Migration):
    dependencies = [("catalog", "0004_image_reference_checked_on_change")]

    operations = [migrations.RunPython(fill_in, migrations.RunPython.noop)]
