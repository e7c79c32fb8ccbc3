from typing import Any

from apps.audit.services import key_check
from apps.core.management.base import ServiceCommand


class Command(ServiceCommand):
    help = "Let gShare start with another key than its database was written with. Stored secrets become unreadable."

    def handle(self, *args: Any, **options: Any) -> None:
        if key_check.accept_new_key():
            self.stdout.write("The new key is accepted. Give each cluster's credential, and other secrets, again.")
        else:
            self.stdout.write("The key already fits the database.")
