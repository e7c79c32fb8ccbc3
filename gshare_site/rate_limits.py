"""The limits on pages' writes and on strangers. That on a person's API requests is where their token is checked."""

from http import HTTPStatus

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from apps.core import rate_limits
from apps.core.addresses import client_network
from apps.core.api.errors import refusal_response
from apps.core.request_id import Handler
from apps.signin.services import attempts

_OPEN_API_PATHS = ("/api/v1/schema", "/api/v1/docs")
_NOT_PAGES = ("/internal/", "/prometheus/")


def rate_limit_middleware(get_response: Handler) -> Handler:
    def api(request: HttpRequest) -> HttpResponseBase:
        # A good token is never refused for its address, or one bad script would lock out all who share that.
        is_open = request.path_info in _OPEN_API_PATHS
        response = None if is_open else get_response(request)
        if response is None or response.status_code == HTTPStatus.UNAUTHORIZED:
            try:
                _count_stranger(request, "requests without a valid token")
            except rate_limits.RateLimited as refusal:
                return refusal_response(refusal)
        return get_response(request) if response is None else response

    def page_write(request: HttpRequest) -> HttpResponseBase:
        try:
            _count_form(request)
        except rate_limits.RateLimited as refusal:
            response = render(request, "429.html", {"reason": refusal.message}, status=refusal.status)
            response["Retry-After"] = str(refusal.details["retry_after_seconds"])
            return response
        return get_response(request)

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path_info.startswith("/api/"):
            return api(request)
        if request.method in ("GET", "HEAD") or request.path_info.startswith(_NOT_PAGES):
            return get_response(request)
        return page_write(request)

    return middleware


def _count_form(request: HttpRequest) -> None:
    if request.user.is_authenticated:
        rate_limits.spend("forms", str(request.user.pk), per_minute=settings.FORMS_PER_MINUTE)
    else:  # Apart from the API's count, or one script with an old token would keep a whole class from signing in.
        _count_stranger(request, "forms before signing in")
    if request.path_info in (reverse("account_reset_password"), reverse("account_signup")):
        attempts.count_request_for_mail(client_network(request))


def _count_stranger(request: HttpRequest, allowance: str) -> None:
    rate_limits.spend(allowance, client_network(request), per_minute=settings.ANONYMOUS_REQUESTS_PER_MINUTE)
