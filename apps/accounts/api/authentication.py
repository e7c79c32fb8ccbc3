from typing import Any

from django.conf import settings
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from apps.accounts.models import ApiToken, User
from apps.accounts.services import use_token
from apps.accounts.token_rules import TokenRefused
from apps.core import rate_limits


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, ApiToken] | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        try:
            token = use_token(secret.strip())
        except TokenRefused as refusal:
            request.user = refusal.holder  # For the audit entry of the denial.
            raise
        if token:
            # For the person and not the token, since anyone can make a hundred of those.
            rate_limits.spend("API requests", token.user_id, per_minute=settings.API_REQUESTS_PER_MINUTE)
            return token.user, token
        raise AuthenticationFailed("The token is unknown, expired or revoked.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]  # Its subclass hook has no types.
    target_class = BearerAuthentication
    name = "bearer"

    def get_security_definition(self, auto_schema: object) -> dict[str, Any]:
        return {"type": "http", "scheme": "bearer"}
