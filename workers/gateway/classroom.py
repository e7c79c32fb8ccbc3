"""A student's hand and messages, inside JupyterLab.

The gateway adds `classroom.js` to JupyterLab's page and answers that script itself, so it works with any image, and
does not count as use of the session. The page's other scripts can ask the same, so nothing here lets anybody in.
"""

import asyncio
import json
import math
import time
from html import escape
from http import HTTPStatus
from pathlib import Path

from aiohttp import hdrs, web
from cachetools import TTLCache

from apps.runtimes.admissions import CLASS_PATH, MOST_DESKS
from workers.gateway import isolation, pages, proxy
from workers.gateway.control_plane import ControlPlane, Denied
from workers.gateway.visits import Visit

FRESH_SECONDS = 3
ASKING_SECONDS = 30  # A page asks several times in this time, for as long as it is being looked at.
MAX_BODY_BYTES = 4096

_SCRIPT = Path(__file__).with_suffix(".js").read_bytes()
_HEADERS = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}


def is_for_class(visit: Visit, path: str) -> bool:
    return visit.admission.is_in_class and path.removesuffix(".js") == visit.path + CLASS_PATH


def script_tag(request: web.BaseRequest, visit: Visit) -> bytes:
    """Empty for any page but JupyterLab's own: a person's file of HTML must come back as it is."""
    admission = visit.admission
    if not (admission.is_in_class and admission.app_path and isolation.is_navigation(request)):
        return b""
    first = proxy.target_of(request).partition("?")[0].removeprefix(admission.app_path).partition("/")[0]
    return f'<script src="{escape(visit.path + CLASS_PATH)}.js"></script>'.encode() if first in ("lab", "doc") else b""


class Classroom:
    """However many pages ask, the control plane gets one question for them all every few seconds."""

    def __init__(self, control_plane: ControlPlane) -> None:
        self._control_plane = control_plane
        self._asking: TTLCache[str, None] = TTLCache(MOST_DESKS, ttl=ASKING_SECONDS)
        self._desks: dict[str, object] = {}
        self._fetched_at = -math.inf
        self._turn = asyncio.Lock()

    async def handle(self, request: web.BaseRequest, visit: Visit, path: str) -> web.Response:
        if path.endswith(".js"):
            return web.Response(body=_SCRIPT, content_type="text/javascript", charset="utf-8", headers=_HEADERS)
        visit_id = visit.admission.id
        desk = await (self._act(visit_id, request) if request.method == hdrs.METH_POST else self._look(visit_id))
        if desk is None:
            return pages.problem(request, HTTPStatus.NOT_FOUND, "There is no class", "Open the session from gShare.")
        return web.json_response(desk, headers=_HEADERS)

    async def _look(self, visit_id: str) -> object:
        is_new, self._asking[visit_id] = visit_id not in self._asking, None
        async with self._turn:
            if (is_new and visit_id not in self._desks) or time.monotonic() - self._fetched_at > FRESH_SECONDS:
                try:
                    self._desks = await self._control_plane.desks(list(self._asking))
                finally:  # After a failure too, or each page that waits here would wait for a failure of its own.
                    self._fetched_at = time.monotonic()
            return self._desks.get(visit_id)

    async def _act(self, visit_id: str, request: web.BaseRequest) -> object:
        if request.content_length is None or request.content_length > MAX_BODY_BYTES:
            raise Denied(f"Send at most {MAX_BODY_BYTES:,} bytes.", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        try:
            body = json.loads(await request.content.read())
            act, question = str(body["act"]), str(body.get("question", ""))
        except (ValueError, TypeError, KeyError, RecursionError):
            raise Denied("Send a JSON object with an `act`.", HTTPStatus.BAD_REQUEST) from None
        desk = await self._control_plane.act_in_class(visit_id, act, question)
        async with self._turn:  # So that an older answer, which is on its way, does not undo this.
            self._desks[visit_id] = desk
        return desk
