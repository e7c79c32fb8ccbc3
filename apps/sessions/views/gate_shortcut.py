"""Answering the gate in front of Django's handler, whose new thread for each request costs more than the check."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import Any, cast

from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.exception import convert_exception_to_response
from django.db import close_old_connections
from django.http import HttpResponse

from apps.core.asgi import Application, Send, respond
from apps.core.request_id import Handler, request_id_middleware
from apps.sessions.views import gate

_threads = ThreadPoolExecutor(8, thread_name_prefix="gate")  # Well under the database pool's size.
_handle = request_id_middleware(cast(Handler, convert_exception_to_response(gate.answer)))


def serve_gate(application: Application) -> Application:
    async def routed(scope: dict[str, Any], receive: object, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(gate.PREFIX):
            await application(scope, receive, send)
            return
        response = await asyncio.get_running_loop().run_in_executor(_threads, _answer, scope)
        cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
        await respond(send, response.status_code, [*response.items(), *cookies], response.content)

    return routed


def _answer(scope: dict[str, Any]) -> HttpResponse:
    try:
        return cast(HttpResponse, _handle(ASGIRequest(scope, BytesIO())))  # The gate reads no body.
    finally:
        close_old_connections()
