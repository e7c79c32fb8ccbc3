"""The exchange with the OpenID Connect provider, through allauth's client.

allauth's own callback would keep the provider's tokens in the browser's session, which is in the database.
Here they are dropped as soon as they have been read.
"""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import jwt
import requests
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from allauth.utils import build_absolute_uri
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from apps.core.errors import Forbidden, Refusal
from apps.signin import claims

logger = logging.getLogger(__name__)


class ProviderFailed(Refusal):
    code = "provider_failed"
    status = HTTPStatus.BAD_GATEWAY


class StaleAttempt(Refusal):
    code = "stale_attempt"
    status = HTTPStatus.BAD_REQUEST


def send_away(request: HttpRequest, next_url: str | None) -> HttpResponse:
    nonce = secrets.token_urlsafe()
    with _explaining_failures():
        response: HttpResponse = _Provider(request).redirect(
            request, "login", next_url, data=nonce, auth_params={"nonce": nonce}
        )
    return response


def receive(request: HttpRequest) -> tuple[claims.Claims, str | None]:
    """Return who has come back from the provider, and where they were going."""
    if request.GET.get("error") == "access_denied":  # Not every provider sends the state with it.
        raise Forbidden("It was cancelled, or the provider does not let you use gShare.")
    provider = _Provider(request)
    try:
        attempt = provider.unstash_redirect_state(request, request.GET.get("state", ""))
    except PermissionDenied:
        raise StaleAttempt("This attempt took over ten minutes, or was begun in another browser.") from None
    with _explaining_failures():
        if "code" not in request.GET:
            raise OAuth2Error(request.GET.get("error_description") or request.GET.get("error"))
        flow, app = provider.get_oauth2_adapter(request), provider.app
        tokens = flow.get_access_token_data(request, app, flow.get_client(request, app), attempt["pkce_code_verifier"])
        said = flow.complete_login(request, app, flow.parse_token(tokens), response=tokens).account.extra_data
        if said["id_token"].get("nonce") != attempt["data"]:
            raise OAuth2Error("The ID token is for another attempt.")
        return claims.read(said["id_token"], said["userinfo"]), attempt.get("next")


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except requests.RequestException as error:
        logger.warning("The sign-in provider does not answer: %.500r", error)
        raise ProviderFailed("The provider is not answering. Try again in a few minutes.") from None
    # All but the first are how allauth meets an answer of the wrong shape.
    except (OAuth2Error, AttributeError, ImproperlyConfigured, LookupError, TypeError, ValueError) as error:
        logger.warning("The sign-in provider's answer cannot be used: %.500r", error.__cause__ or error)
        raise ProviderFailed(
            "The provider refused, or its answer cannot be used. If it happens again, tell an admin: "
            "gShare's log has the reason."
        ) from None


class _Flow(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]  # allauth has no types.
    def get_provider(self) -> "_Provider":
        return _Provider(self.request)

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        return str(build_absolute_uri(request, reverse("sso_callback")))

    def _decode_id_token(self, app: SocialApp, id_token: str) -> dict[str, Any]:
        """allauth's would also note the token's id in the cache, which can be away. The nonce already stops a replay.

        The token comes straight from the provider, and that stands in for its signature.
        """
        checks: Any = {"verify_signature": False, "verify_iss": True, "verify_aud": True, "verify_exp": True}
        try:
            return jwt.decode(id_token, options=checks, issuer=self.openid_config["issuer"], audience=app.client_id)
        except jwt.PyJWTError as error:
            raise OAuth2Error("The ID token is not valid.") from error


class _Provider(OpenIDConnectProvider):  # type: ignore[misc]  # allauth has no types.
    """Made from gShare's settings, and not through allauth's registry, which every process would load."""

    oauth2_adapter_class = _Flow

    def __init__(self, request: HttpRequest) -> None:
        app = SocialApp(
            provider=self.id,
            provider_id="sso",
            name=settings.OIDC_NAME,
            client_id=settings.OIDC_CLIENT_ID,
            secret=settings.OIDC_CLIENT_SECRET,
            settings={"server_url": settings.OIDC_ISSUER, "scope": settings.OIDC_SCOPES, "oauth_pkce_enabled": True},
        )
        super().__init__(request, app)
