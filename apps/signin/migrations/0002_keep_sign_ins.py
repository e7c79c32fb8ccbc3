"""A sign-in names the backend that made it, and Django ends one whose backend is no longer configured."""

from functools import partial

from django.apps.registry import Apps
from django.contrib.auth import BACKEND_SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.db import migrations
from django.utils import timezone

ALLAUTHS = "allauth.account.auth_backends.AuthenticationBackend"
OURS = "apps.signin.backend.Backend"


def rename_backend(apps: Apps, schema_editor: object, *, old: str, new: str) -> None:
    store = SessionStore()
    for row in apps.get_model("sessions", "Session").objects.filter(expire_date__gt=timezone.now()).iterator():
        data = store.decode(row.session_data)
        if data.get(BACKEND_SESSION_KEY) == old:
            row.session_data = store.encode(data | {BACKEND_SESSION_KEY: new})
            row.save(update_fields=["session_data"])


class Migration(migrations.Migration):
    dependencies = [("sessions", "0001_initial"), ("signin", "0001_initial")]

    operations = [
        migrations.RunPython(
            partial(rename_backend, old=ALLAUTHS, new=OURS), partial(rename_backend, old=OURS, new=ALLAUTHS)
        )
    ]
