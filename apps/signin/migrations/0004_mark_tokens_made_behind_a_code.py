"""A token that was made after its person's authenticator app keeps working where admins must have one."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import Exists, OuterRef


def mark_tokens(apps: Apps, schema_editor: object) -> None:
    earlier_app = apps.get_model("mfa", "Authenticator").objects.filter(
        type="totp", user=OuterRef("user"), created_at__lte=OuterRef("created_at")
    )
    apps.get_model("accounts", "ApiToken").objects.filter(Exists(earlier_app)).update(has_second_factor=True)


class Migration(migrations.Migration):
    dependencies = [("accounts", "0004_consent_and_credentials"), ("signin", "0003_attempts")]

    operations = [migrations.RunPython(mark_tokens, migrations.RunPython.noop)]
