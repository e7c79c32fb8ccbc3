"""What the gateway itself answers."""

from html import escape
from http import HTTPStatus

from aiohttp import hdrs, web

from apps.runtimes.admissions import CHALLENGE

# Shown at the session's address, where the console's styles would not load.
_PAGE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<body style="font: 1rem/1.5 system-ui; max-width: 34rem; margin: 4rem auto; padding: 0 1rem">
<main>
<h1>{title}</h1>
<p>{message}</p>
{link}
</main>
"""
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    "Server": "gShare",
    "X-Content-Type-Options": "nosniff",
}


def problem(request: web.BaseRequest, status: int, title: str, message: str, *, console_url: str = "") -> web.Response:
    """A page for a browser, and for a program the JSON that Jupyter's clients show."""
    if "text/html" in request.headers.get(hdrs.ACCEPT, ""):
        link = f'<p><a href="{escape(console_url)}/" target="_top">Go to your sessions</a></p>' if console_url else ""
        page = _PAGE.format(title=escape(title), message=escape(message), link=link)
        response = web.Response(status=status, body=page.encode(errors="replace"), headers=_HEADERS)
        response.headers[hdrs.CONTENT_TYPE] = "text/html; charset=utf-8"
    else:
        response = web.json_response({"message": f"{title}. {message}"}, status=status, headers=_HEADERS)
    if status == HTTPStatus.UNAUTHORIZED:
        response.headers[hdrs.WWW_AUTHENTICATE] = CHALLENGE
    elif status == HTTPStatus.SERVICE_UNAVAILABLE:
        response.headers[hdrs.RETRY_AFTER] = "5"
    return response


def redirect(location: str, *, status: int = HTTPStatus.FOUND) -> web.Response:
    return web.Response(status=status, headers={**_HEADERS, "Location": location})
