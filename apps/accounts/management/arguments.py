from django.core.management import CommandError

from apps.accounts.models import User


def find_user(email: str) -> User:
    if user := User.objects.filter(email=email.strip().lower(), is_active=True).first():
        return user
    raise CommandError(f"No active account has the address {email}.")
