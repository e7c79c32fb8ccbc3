"""Sending browsers from http to https. Django's own redirect loops behind a proxy that hides the scheme."""

from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.utils.cache import add_never_cache_headers

from apps.core.request_id import Handler

PROOF_COOKIE = "__Host-gshare_https"


def https_redirect_middleware(get_response: Handler) -> Handler:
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
