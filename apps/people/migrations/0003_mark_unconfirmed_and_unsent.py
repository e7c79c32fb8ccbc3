from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations
from django.db.models import Exists, OuterRef


def mark(apps: Apps, schema_editor: object) -> None:
    unanswered = apps.get_model("onboarding", "Invitation").objects.filter(accepted_at=None)
    by_a_lead = unanswered.filter(
        already_added=True, created_by__is_super_admin=False, email=OuterRef("user__email"), group=OuterRef("group")
    )
    memberships = apps.get_model("accounts", "Membership")._base_manager
    never_seen = memberships.filter(Exists(by_a_lead), user__last_login=None)
    memberships.filter(pk__in=never_seen.values("pk")).update(awaits_consent=True)
    if "filebased" in settings.EMAIL_BACKEND:
        unanswered.exclude(sent_at=None).update(was_not_mailed=True)


class Migration(migrations.Migration):
    dependencies = [("accounts", "0004_consent_and_credentials"), ("onboarding", "0002_consent")]

    operations = [migrations.RunPython(mark, migrations.RunPython.noop)]
