"""The audit log says who last set each mapping. One of unknown origin asks outsiders, as an org_admin's does."""

from django.apps.registry import Apps
from django.db import migrations


def fill_in(apps: Apps, schema_editor: object) -> None:
    super_admins = set(
        apps.get_model("accounts", "User").objects.filter(is_super_admin=True).values_list("pk", flat=True)
    )
    changes = apps.get_model("audit", "AuditEntry").objects.filter(action__startswith="claimmapping.")
    last_set_by = dict(changes.order_by("created_at", "id").values_list("target_id", "actor_id"))
    for mapping in apps.get_model("signin", "ClaimMapping").objects.all():
        mapping.needs_consent = last_set_by.get(mapping.pk) not in super_admins
        mapping.save(update_fields=["needs_consent"])

    claimed_role = apps.get_model("signin", "ClaimedRole")
    claimed_role.objects.bulk_create(
        claimed_role(
            user_id=mapped.membership.user_id,
            group_id=mapped.membership.group_id,
            organization_id=mapped.membership.organization_id,
            role=mapped.role,
            has_joined=True,
        )
        for mapped in apps.get_model("signin", "MappedMembership").objects.select_related("membership")
    )


class Migration(migrations.Migration):
    dependencies = [("audit", "0005_allow_pruning"), ("signin", "0005_claimed_roles")]

    operations = [migrations.RunPython(fill_in, migrations.RunPython.noop)]
