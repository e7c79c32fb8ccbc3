from collections.abc import Callable
from contextvars import ContextVar

from django.http import HttpRequest, HttpResponseBase

from apps.core.ids import new_id

Handler = Callable[[HttpRequest], HttpResponseBase]

current_request_id: ContextVar[str] = ContextVar("request_id", default="")


def request_id_middleware(get_response: Handler) -> Handler:
    """Give each request an id that ties its answer to its audit entries."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        token = current_request_id.set(new_id("req"))
        try:
            response = get_response(request)
            response["X-Request-Id"] = current_request_id.get()
            return response
        finally:
            current_request_id.reset(token)

    return middleware
