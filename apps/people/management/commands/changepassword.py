from argparse import ArgumentParser
from getpass import getpass
from typing import Any

from django.core.management import CommandError

from apps.accounts.management.arguments import find_user
from apps.core.management.base import ServiceCommand
from apps.people.services.credentials import assign_password


class Command(ServiceCommand):
    """Replaces Django's own, which would write around the audit log."""

    help = (
        "Give a person a password, which they replace when they next sign in. This ends their sign-ins and API tokens."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email", help="the person's address")

    def handle(self, *args: Any, email: str, **options: Any) -> str:
        user = find_user(email)
        if (password := getpass("New password: ")) != getpass("Again: "):
            raise CommandError("The two differ. Nothing was changed.")
        assign_password(user, password, actor=None)
        return f"Changed the password of {user}. Their sign-ins and API tokens have ended."
