import logging
import time

from django.http import HttpRequest, HttpResponseBase
from django.utils.functional import SimpleLazyObject

from apps.core.addresses import client_address
from apps.core.request_id import Handler
from gshare_site.logs import ACCESS, safe_path

logger = logging.getLogger(ACCESS)


def access_log_middleware(get_response: Handler) -> Handler:
    """Write a line for each request. Probes, the gate and static files are answered before they get here."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        began = time.monotonic()
        response = get_response(request)
        is_scrape = request.path_info == "/metrics" and response.status_code == 200
        if logger.isEnabledFor(logging.INFO) and not is_scrape:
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
