from argparse import ArgumentParser
from typing import Any

from apps.accounts.management.arguments import find_user
from apps.core.management.base import ServiceCommand
from apps.signin.services import totp


class Command(ServiceCommand):
    help = "Remove a person's authenticator app and recovery codes, after they have lost them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email", help="the person's address")

    def handle(self, *args: Any, email: str, **options: Any) -> str:
        user = find_user(email)
        totp.reset(user, actor=None)
        return f"{user} can now sign in without a code. Their sign-ins and API tokens have ended."
