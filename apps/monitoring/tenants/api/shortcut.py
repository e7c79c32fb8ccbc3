"""Serving `/prometheus/` in front of Django, whose middleware and thread for each request cost more than the query.

The middleware has nothing to do here: there is no cookie, no session, and nothing that is built from the Host.
"""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from apps.core import outages
from apps.core.asgi import Application, Receive, Send, respond
from apps.metrics.backends import MAX_THREADS
from apps.metrics.errors import Broken, Unreachable
from apps.monitoring.tenants.api import gateway
from apps.monitoring.tenants.limits import MAX_FORM_BYTES

logger = logging.getLogger(__name__)


_threads = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="prometheus")  # None of the console's.


def serve_prometheus(application: Application) -> Application:
    async def routed(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(gateway.PREFIX):
            await application(scope, receive, send)
        elif (body := await _body(receive)) is not None:
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
            path = scope["path"].removeprefix(gateway.PREFIX)
            call = gateway.Call(scope["method"], path, scope["query_string"], headers, body)
            answer = await asyncio.get_running_loop().run_in_executor(_threads, _answer, call)
            await respond(send, answer.status, answer.headers.items(), answer.body)

    return routed


async def _body(receive: Receive) -> bytes | None:
    """Read no more than it takes to refuse it. Return None if the client has gone."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if not message.get("more_body") or len(body) > MAX_FORM_BYTES:
            return bytes(body)
    return None


def _answer(call: gateway.Call) -> gateway.Answer:
    try:
        return gateway.answer(call)
    except Exception as error:
        if outages.is_database_outage(error):
            answer = gateway.failure(Unreachable(outages.MESSAGE))
            return replace(answer, headers={**answer.headers, "Retry-After": str(outages.RETRY_AFTER_SECONDS)})
        logger.exception("A request for %a failed", call.path[:100])
        return gateway.failure(Broken("Something went wrong in gShare. Its log has the details."))
