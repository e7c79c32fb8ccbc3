from getpass import getpass
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from apps.core.management.base import ServiceCommand
from apps.signin.services import identities


class Command(ServiceCommand):
    help = "Make the emergency admin an active super_admin, with a password that they replace when they next sign in."

    def handle(self, *args: Any, **options: Any) -> str:
        password = getpass(f"New password for {settings.EMERGENCY_ADMIN_EMAIL}: ")
        if not password or password != getpass("Again: "):
            raise CommandError("Type the same password twice. Nothing was changed.")
        return f"{identities.restore_emergency_admin(password)} is an active super_admin, with that password."
