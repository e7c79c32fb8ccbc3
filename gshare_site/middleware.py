"""The site's middleware for the access log, https, the content policy and rate limits."""

import logging
import re
import time
from http import HTTPStatus
from urllib.parse import urlsplit

from csp.middleware import CSPMiddleware, PolicyParts
from django.conf import settings
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.utils.functional import SimpleLazyObject

from apps.core import rate_limits
from apps.core.addresses import client_address, client_network
from apps.core.api.errors import refusal_response
from apps.core.request_id import Handler
from apps.core.templatetags.ui import FORMS_MAY_LEAVE
from apps.signin.services import attempts
from gshare_site.logs import ACCESS, safe_path

logger = logging.getLogger(ACCESS)

PROOF_COOKIE = "__Host-gshare_https"

_OPEN_API_PATHS = ("/api/v1/schema", "/api/v1/docs")
_ROUTINE = re.compile(r"/metrics|/internal/gateway/\w+/changes")
_NOT_PAGES = ("/internal/", "/prometheus/")


def access_log_middleware(get_response: Handler) -> Handler:
    """Write a line for each request. Probes and static files are answered before they get here."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        began = time.monotonic()
        response = get_response(request)
        is_routine = response.status_code == HTTPStatus.OK and _ROUTINE.fullmatch(request.path_info)
        if logger.isEnabledFor(logging.INFO) and not is_routine:
            fields = {
                "method": (request.method or "")[:20],
                "path": safe_path(request),
                "status": response.status_code,
                "duration_ms": round((time.monotonic() - began) * 1000, 1),
                "user": _user_id(request),
                "address": client_address(request),
            }
            words = "%s %s %s %s ms %s %s"
            logger.info(words, *(value or "-" for value in fields.values()), extra={"fields": fields})
        return response

    return middleware


def _user_id(request: HttpRequest) -> str:
    """Only if it is known already: asking now would cost a query, which fails when the database is the trouble."""
    user = getattr(request, "user", None)
    if type(user) is SimpleLazyObject:
        user = getattr(request, "_cached_user", None)
    return getattr(user, "pk", None) or ""


def https_redirect_middleware(get_response: Handler) -> Handler:
    """Send browsers from http to https. Django's own redirect loops behind a proxy that hides the scheme."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not _is_browser_on_http(request):
            return get_response(request)
        response = HttpResponseRedirect(settings.PUBLIC_URL + request.get_full_path())
        # A proxy behind another may call an https request http. Only over https does a browser keep this cookie
        # and send it back, so then there is one redirect and no loop.
        response.set_cookie(PROOF_COOKIE, "1", secure=True, httponly=True, samesite="Lax")
        add_never_cache_headers(response)
        return response

    return middleware


def _is_browser_on_http(request: HttpRequest) -> bool:
    """Programs are left alone: inside a cluster they use plain http, and their token has been sent already."""
    headers = request.META
    return (
        settings.PUBLIC_URL.startswith("https:")
        and request.method == "GET"
        and headers.get("HTTP_UPGRADE_INSECURE_REQUESTS") == "1"
        and headers.get("HTTP_X_FORWARDED_PROTO", "").partition(",")[0].strip() == "http"
        and urlsplit(f"//{request.get_host()}").hostname == urlsplit(settings.PUBLIC_URL).hostname
        and PROOF_COOKIE not in request.COOKIES
    )


class ContentPolicyMiddleware(CSPMiddleware):
    """Lets the forms of a page with `{% forms_may_leave %}` lead to other sites.

    Browsers hold every redirect after a form to `form-action`. Where a provider or someone's own server sends
    a person next cannot be listed.
    """

    def get_policy_parts(
        self, request: HttpRequest, response: HttpResponseBase, report_only: bool = False
    ) -> PolicyParts:
        parts = super().get_policy_parts(request, response, report_only)
        if request.META.get(FORMS_MAY_LEAVE) and not report_only:
            parts.update = {"form-action": ["https:", "http:"]}
        return parts


def rate_limit_middleware(get_response: Handler) -> Handler:
    """Limit pages' writes, and strangers. A person's API requests are limited where their token is checked."""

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
