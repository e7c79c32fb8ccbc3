"""What an ingress controller asks before each request to a session. docs/operate/connecting.md has the exchange.

Headers describe the browser's request. They never choose the run, and admit nobody without a link or a cookie.
"""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Self
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, HttpResponseBase, HttpResponseRedirect
from django.urls import resolve
from django.utils.crypto import constant_time_compare
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt

from apps.audit.access import denial_middleware
from apps.core.request_id import Handler
from apps.runtimes.kubernetes.routes import GATE_CHALLENGE
from apps.sessions.models import Run
from apps.sessions.services import gate

PREFIX = "/internal/gate/"

# Shown at the session's address, where the console's styles and relative links would not resolve.
_REFUSAL_PAGE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Open this session from gShare</title>
<body style="font: 1rem/1.5 system-ui; max-width: 34rem; margin: 4rem auto; padding: 0 1rem">
<h1>Open this session from gShare</h1>
<p>A link to a session works once, for a minute, and access ends when the session is paused or restarted.</p>
<p><a href="{console}/">Go to your sessions</a></p>
"""


@dataclass(frozen=True)
class _Visit:
    """The browser's request, as the controller describes it."""

    method: str
    path: str
    query: dict[str, str]
    relays_redirects: bool  # Traefik shows the browser any reply but a 2xx. nginx understands only 2xx, 401 and 403.

    @classmethod
    def described_by(cls, request: HttpRequest) -> Self | None:
        headers = request.headers
        accounts = set()
        if is_traefik := "X-Forwarded-Uri" in headers:
            accounts.add((headers.get("X-Forwarded-Method", ""), headers["X-Forwarded-Uri"]))
        if "X-Original-URL" in headers:
            target = "/" + headers["X-Original-URL"].partition("://")[2].partition("/")[2]
            accounts.add((headers.get("X-Original-Method", ""), target))
        if not accounts:
            return None
        # Each controller sets only its own headers. If two accounts differ, a browser wrote one of them.
        method, target = accounts.pop() if len(accounts) == 1 else ("", "")
        path, _, query = target.partition("?")
        return cls(method, path, dict(parse_qsl(query)), relays_redirects=is_traefik)

    def is_sign_in_to(self, run: Run) -> bool:
        stays_here = url_has_allowed_host_and_scheme(self.query.get("next", "/"), allowed_hosts=None)
        return self.method == "GET" and self.path == urlsplit(gate.sign_in_url(run)).path and stays_here

    def is_tunnel_to(self, run: Run) -> bool:
        return self.method == "GET" and self.path == urlsplit(gate.tunnel_url(run)).path


@csrf_exempt
@never_cache
def decide(request: HttpRequest, run_id: str) -> HttpResponse:
    visit = _Visit.described_by(request)
    if visit is None:
        return HttpResponseBadRequest("X-Forwarded-Uri or X-Original-URL is missing.", content_type="text/plain")
    run = gate.open_run(run_id)
    if run is None:
        return _refusal()
    is_sign_in = visit.is_sign_in_to(run)
    link = visit.query.get(gate.LINK_PARAMETER)
    if is_sign_in and link and gate.use_link(run, link):
        return _welcome(run, visit)
    if link and visit.is_tunnel_to(run) and gate.use_link(run, link):
        return _admission("")  # For this one connection. The pod then asks for a ticket, and sshd for a key.
    if not constant_time_compare(request.COOKIES.get(_cookie_name(run), ""), gate.cookie_value(run)):
        return _refusal()
    # Jupyter skips its XSRF and origin checks for a request that has the secret, so only signing in is lent it.
    return _sign_in(run) if is_sign_in else _admission(request.headers.get("Authorization", ""))


@denial_middleware
def answer(request: HttpRequest) -> HttpResponseBase:
    request.user = AnonymousUser()
    request.resolver_match = match = resolve(request.path_info)
    response: HttpResponseBase = match.func(request, **match.kwargs)
    return response


def gate_middleware(get_response: Handler) -> Handler:
    """Answer ahead of sign-in and the check on Host.

    A controller may know gShare by any name, and nothing here is built from it. It also passes on the browser's
    cookies, and a console session among them must neither cost a query nor cause a redirect.
    """

    def middleware(request: HttpRequest) -> HttpResponseBase:
        return answer(request) if request.path_info.startswith(PREFIX) else get_response(request)

    return middleware


def _welcome(run: Run, visit: _Visit) -> HttpResponse:
    """Hand over the cookie. nginx passes one on from a 2xx; Traefik, reading nginx's annotations, does not."""
    base = urlsplit(run.url)
    onward = f"{gate.sign_in_url(run)}?{urlencode({'next': visit.query.get('next', base.path)})}"
    response = HttpResponseRedirect(onward) if visit.relays_redirects else _sign_in(run)
    response.set_cookie(
        _cookie_name(run),
        gate.cookie_value(run),
        path=base.path,
        secure=base.scheme == "https",
        httponly=True,
        samesite="Lax",
    )
    return response


def _cookie_name(run: Run) -> str:
    base = urlsplit(run.url)
    if base.scheme != "https":
        return "gshare_gate"
    return "__Host-gshare_gate" if base.path == "/" else "__Secure-gshare_gate"


def _sign_in(run: Run) -> HttpResponse:
    return _admission(f"token {run.secret}")


def _admission(authorization: str) -> HttpResponse:
    """The controller replaces the request's Authorization header with this reply's."""
    return HttpResponse(headers={"Authorization": authorization} if authorization else {})


def _refusal() -> HttpResponse:
    page = format_html(_REFUSAL_PAGE, console=settings.PUBLIC_URL)
    return HttpResponse(page, status=HTTPStatus.UNAUTHORIZED, headers={"WWW-Authenticate": GATE_CHALLENGE})
