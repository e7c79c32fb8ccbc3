"""`/healthz`, `/readyz` and `/metrics`."""

import logging
from collections.abc import Callable
from http import HTTPStatus

from django.conf import settings
from django.core.cache import cache
from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_safe

from apps.accounts.services import use_token
from apps.accounts.token_rules import TokenRefused
from apps.core.request_id import Handler
from apps.monitoring import exporter

logger = logging.getLogger(__name__)


def probe_middleware(get_response: Handler) -> Handler:
    """Answer probes before anything else can: a kubelet sends a Host that is in no allow-list."""
    probes = {"/healthz": healthz, "/readyz": readyz}

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path_info == "/metrics":
            # Prometheus too asks for a replica by its address. Nothing in the answer is built from the Host.
            request.META["HTTP_HOST"] = "localhost"
        return probes.get(request.path_info, get_response)(request)

    return middleware


@require_safe
def healthz(request: HttpRequest) -> HttpResponseBase:
    return JsonResponse({"status": "ok"})


@require_safe
def readyz(request: HttpRequest) -> HttpResponseBase:
    """Not ready only without the database. Were Redis to count, losing it would take every replica out of service."""
    checks = {
        "database": _works(_query_database),
        "redis" if settings.REDIS_URL else "cache": _works(_query_cache),
    }
    body = {name: "ok" if works else "unavailable" for name, works in checks.items()}
    return JsonResponse(body, status=HTTPStatus.OK if checks["database"] else HTTPStatus.SERVICE_UNAVAILABLE)


@require_safe
def metrics(request: HttpRequest) -> HttpResponseBase:
    secret = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if not (settings.METRICS_TOKEN and constant_time_compare(secret, settings.METRICS_TOKEN)):
        try:
            token = use_token(secret) if secret else None
        except TokenRefused as refusal:
            request.user = refusal.holder
            return HttpResponse(refusal.message, status=refusal.status, content_type="text/plain; charset=utf-8")
        if token is None:
            return HttpResponse(status=HTTPStatus.UNAUTHORIZED, headers={"WWW-Authenticate": "Bearer"})
        request.user = token.user
        if not token.user.is_super_admin:
            return HttpResponse(status=HTTPStatus.FORBIDDEN)
    return HttpResponse(exporter.page(), content_type=exporter.CONTENT_TYPE)


def _works(check: Callable[[], None]) -> bool:
    try:
        check()
    except Exception as error:
        logger.warning("A store does not answer: %s", error)
        return False
    return True


def _query_database() -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")


def _query_cache() -> None:
    cache.get("readyz")
