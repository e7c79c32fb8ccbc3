"""Keeping a session's pages away from other origins, and gShare's credentials away from the session."""

import re

from aiohttp import hdrs, web

from workers.gateway.proxy import Headers, end_to_end
from workers.gateway.visits import Visit

VISIT_COOKIE = "gshare_visit"
MOST_VISIT_COOKIES = 200

_OURS = re.compile(r"(__Host-|__Secure-)?gshare\d*_", re.IGNORECASE)
_API_TOKEN = re.compile(r"(?:bearer|token) +(gshare_\S+)", re.IGNORECASE)
# Each would reach past the session's origin: to its hostname, to the whole domain, or into an nginx in front.
_OVERREACHING = ("Alt-Svc", "Clear-Site-Data", "Strict-Transport-Security", "X-Accel-Redirect")


def api_token(request: web.BaseRequest) -> str:
    found = _API_TOKEN.fullmatch(request.headers.get(hdrs.AUTHORIZATION, ""))
    return found[1] if found else ""


def visit_cookies(request: web.BaseRequest) -> list[str]:
    """All of them, since a neighbour can plant one of the same name."""
    pairs = (cookie.partition("=") for cookie in _cookies(request))
    return [value for name, _, value in pairs if VISIT_COOKIE in name][:MOST_VISIT_COOKIES]


def visit_cookie(visit: Visit, value: str) -> str:
    is_https = visit.scheme == "https"
    prefix = "__Host-" if is_https and visit.path == "/" else ""
    port = visit.authority.partition(":")[2]  # Browsers keep one set of cookies for all of a host's ports.
    return f"{prefix}{VISIT_COOKIE}{port}={value}; Path={visit.path}; HttpOnly; SameSite=Lax{'; Secure' * is_https}"


def is_navigation(request: web.BaseRequest) -> bool:
    """Over plain http, browsers do not say what a request is for."""
    destination = request.headers.get("Sec-Fetch-Dest")
    is_page = destination == "document" if destination else "text/html" in request.headers.get(hdrs.ACCEPT, "")
    return is_page and request.method == hdrs.METH_GET


def comes_from_elsewhere(request: web.BaseRequest, visit: Visit) -> bool:
    """Another origin may lead a browser here and nothing more. Jupyter checks none of this once it has its token."""
    headers = request.headers
    if site := headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none") and not is_navigation(request)
    if origin := headers.get(hdrs.ORIGIN):
        return origin != visit.origin
    return not (headers.get(hdrs.REFERER, f"{visit.origin}/").startswith(f"{visit.origin}/") or is_navigation(request))


def request_headers(request: web.BaseRequest, visit: Visit) -> Headers:
    headers, prefix = end_to_end(request.headers), visit.admission.cookie_prefix
    if prefix:
        cookies = [cookie.removeprefix(prefix) for cookie in _cookies(request) if cookie.startswith(prefix)]
    else:
        cookies = [cookie for cookie in _cookies(request) if not _OURS.match(cookie)]
    headers.popall(hdrs.COOKIE, None)
    if cookies:
        headers[hdrs.COOKIE] = "; ".join(cookies)
    if any("gshare_" in value for value in headers.getall(hdrs.AUTHORIZATION, ())):
        del headers[hdrs.AUTHORIZATION]
    headers.popall(hdrs.FORWARDED, None)
    headers[hdrs.X_FORWARDED_HOST], headers[hdrs.X_FORWARDED_PROTO] = visit.authority, visit.scheme
    return headers


def confine_answer(headers: Headers, visit: Visit) -> None:
    prefix = visit.admission.cookie_prefix
    for cookie in headers.popall(hdrs.SET_COOKIE, ()):
        pair, *attributes = (part.strip() for part in cookie.split(";"))
        attributes = [each for each in attributes if each.partition("=")[0].strip().lower() != "domain"]
        if prefix:  # Or every session's scripts could read it.
            headers.add(hdrs.SET_COOKIE, "; ".join([prefix + pair, *attributes, "HttpOnly"]))
        elif not _OURS.match(pair):
            headers.add(hdrs.SET_COOKIE, "; ".join([pair, *attributes]))
    for name in _OVERREACHING:
        headers.popall(name, None)
    if visit.path != "/":
        headers.popall("Service-Worker-Allowed", None)
    # These two hold over plain http too, where a request does not say which page made it.
    headers["Cross-Origin-Resource-Policy"] = "same-origin"
    headers.add("Content-Security-Policy", "frame-ancestors 'self'")


def _cookies(request: web.BaseRequest) -> list[str]:
    lines = request.headers.getall(hdrs.COOKIE, ())
    return [cookie.strip() for line in lines for cookie in line.split(";") if cookie.strip()]
