"""What Django and allauth call while someone signs in."""

from dataclasses import dataclass
from typing import Any

from allauth.account.auth_backends import AuthenticationBackend
from allauth.mfa.adapter import DefaultMFAAdapter
from django.db.models import Exists, OuterRef, Subquery
from django.http import HttpRequest

from apps.accounts.models import ADMIN_ROLES, Membership, User
from apps.core import secret_store
from apps.signin.models import AuthenticatorApp
from apps.signin.passwords import may_use_password


@dataclass(frozen=True)
class Standing:
    """What each page must know about its visitor before it opens."""

    authenticator_id: int | None
    is_admin: bool


def standing_of(user: User) -> Standing:
    """For a person whom `Backend.get_user` has loaded, as `request.user` is."""
    loaded: Any = user
    return Standing(loaded.authenticator_id, is_admin=user.is_super_admin or loaded.leads_something)


class Backend(AuthenticationBackend):  # type: ignore[misc]  # allauth has no types.
    def authenticate(self, request: HttpRequest | None, **credentials: Any) -> User | None:
        """A password that is turned off is refused like a wrong one, which keeps the emergency admin unnamed."""
        user: User | None = super().authenticate(request, **credentials)
        return user if user and may_use_password(user) else None

    def get_user(self, user_id: str) -> User | None:
        """Their standing comes in the same query, so that it costs a page nothing."""
        leads = Membership.objects.filter(user=OuterRef("pk"), role__in=ADMIN_ROLES)
        app = AuthenticatorApp.objects.filter(user=OuterRef("pk")).values("pk")
        people = User.objects.annotate(authenticator_id=Subquery(app), leads_something=Exists(leads))
        user: User | None = people.filter(pk=user_id, is_active=True).first()
        return user


class TotpAdapter(DefaultMFAAdapter):  # type: ignore[misc]  # allauth has no types.
    error_messages = DefaultMFAAdapter.error_messages | {
        "incorrect_code": "That code is wrong, or has been used. Wait for the next one, and check your device's clock."
    }

    def build_totp_svg(self, url: str) -> str:
        """On white, because scanners need it dark on light whatever the theme."""
        picture: str = super().build_totp_svg(url)
        return picture.replace("<path", '<rect width="100%" height="100%" fill="white"/><path', 1)

    def encrypt(self, text: str) -> str:
        return secret_store.encrypt(text)

    def decrypt(self, encrypted_text: str) -> str:
        return secret_store.decrypt(encrypted_text)
