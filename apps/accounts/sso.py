"""Whose access rests on the identity provider."""

from django.conf import settings

from apps.accounts.models import User


def is_emergency_admin(user: User) -> bool:
    return user.is_super_admin and user.email == settings.EMERGENCY_ADMIN_EMAIL


def follows_provider(user: User) -> bool:
    """Whether claims gave them a membership. Only a sign-in through the provider can tell that it is still theirs."""
    if not settings.OIDC_ISSUER or is_emergency_admin(user):
        return False
    return user.memberships.filter(mapped__isnull=False).exists()
