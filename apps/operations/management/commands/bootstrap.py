from argparse import ArgumentParser
from typing import Any

from django.core.management import call_command

from apps.audit.services import key_check
from apps.core.management.base import ServiceCommand
from apps.operations.services.bootstrap import bootstrap, ways_to_sign_in
from apps.signin.services.identities import check_emergency_admin


class Command(ServiceCommand):
    help = (
        "Migrate the database and, if it is new, make the first super_admin and a catalogue. Run it after each upgrade."
    )
    needs_migrated_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--demo", action="store_true", help="add simulated cards and sample people")

    def handle(self, *args: Any, demo: bool, **options: Any) -> None:
        call_command("migrate", interactive=False, verbosity=0)
        key_check.require_own_key()
        bootstrap(demo=demo)
        check_emergency_admin()
        for sign_in in ways_to_sign_in():
            who = f"{sign_in.email} ({sign_in.role})" if sign_in.role else sign_in.email
            self.stdout.write(f"Sign in as {who} with {sign_in.hint}")
