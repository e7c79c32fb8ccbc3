"""Port 80 beside a console on https: it leads browsers there, and answers a certificate authority's challenges."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from workers.gateway import listening

_CHALLENGE = re.compile(r"/(\.well-known/acme-challenge/[\w-]{1,200})", re.ASCII)
_MAX_ANSWER_BYTES = 4096


def handler(public_url: str, webroot: Path | None) -> listening.Handler:
    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if webroot and (challenge := _CHALLENGE.fullmatch(request.path)):
            answer = await asyncio.to_thread(_read, webroot / challenge[1])
            return web.Response(status=200 if answer else 404, body=answer, content_type="text/plain")
        if request.method not in ("GET", "HEAD"):  # A program that followed would go on sending its token in clear.
            return web.Response(status=400, text=f"Use {public_url}.\n")
        target = request.rel_url.raw_path_qs
        return web.Response(status=302, headers={"Location": public_url + (target if target[:1] == "/" else "/")})

    return handle


def _read(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(_MAX_ANSWER_BYTES)
    return b""
