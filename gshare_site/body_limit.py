"""Django spools a whole request to disk before it looks at its size, so the limit has to come first."""

import json
import logging
import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from csp.utils import build_policy
from django.template.loader import render_to_string

from apps.core.asgi import Application, Receive, Send
from apps.core.ids import new_id
from apps.core.limits import MAX_BODY_BYTES
from apps.sessions.session_templates.limits import MAX_UPLOAD_BYTES
from gshare_site.logs import ACCESS

logger = logging.getLogger(ACCESS)


MAX_REPORT_BYTES = 6 * 1024 * 1024  # An operator's report of 2,000 nodes with eight cards each is about 5 MB.
_LARGER = {
    re.compile(r"/internal/(operator/[^/]+/report|gateway/[^/]+/changes)"): MAX_REPORT_BYTES,
    re.compile(r"/templates/[^/]+/files/"): MAX_UPLOAD_BYTES,
}


def limit_body(application: Application) -> Application:
    async def limited(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        limit = next((most for paths, most in _LARGER.items() if paths.fullmatch(path)), MAX_BODY_BYTES)
        received = 0

        async def counting_receive() -> Mapping[str, Any]:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
            await _refuse(send, limit, as_page=b"text/html" in dict(scope["headers"]).get(b"accept", b""))
            return {"type": "http.disconnect"}

        await application(scope, counting_receive, send)

    return limited


async def _refuse(send: Send, limit: int, *, as_page: bool) -> None:
    status, request_id = HTTPStatus.REQUEST_ENTITY_TOO_LARGE, new_id("req")
    extra = {"request_id": request_id, "fields": {"status": status}}
    logger.info("Refused a body of more than %s bytes", limit, extra=extra)
    if as_page:
        content_type, body = b"text/html; charset=utf-8", render_to_string("413.html", {"limit": limit}).encode()
    else:
        message = f"A request body can have at most {limit:,} bytes."
        error = {"code": "body_too_large", "message": message, "details": {}, "request_id": request_id}
        content_type, body = b"application/json", json.dumps({"error": error}).encode()
    headers = [
        (b"content-type", content_type),
        (b"content-security-policy", build_policy().encode()),
        (b"x-request-id", request_id.encode()),
    ]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
