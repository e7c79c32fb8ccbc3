from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from apps.accounts import token_rules
from apps.accounts.management.arguments import find_user
from apps.accounts.services import DEFAULT_TOKEN_DAYS, issue_token
from apps.core.management.base import ServiceCommand


class Command(ServiceCommand):
    help = "Make an API token for a person, and print only the token."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email", help="the person's address")
        parser.add_argument("--name", default="Command line", help="the token's name")
        parser.add_argument("--days", type=int, default=DEFAULT_TOKEN_DAYS, help="how long it works")

    def handle(self, *args: Any, email: str, name: str, days: int, **options: Any) -> str:
        with transaction.atomic():
            token, secret = issue_token(find_user(email), name=name, days=days, actor=None)
            token_rules.check(token)  # Better no token than one that is refused wherever it is used.
        return secret
