from collections.abc import Callable
from contextvars import ContextVar

from django.http import HttpRequest, HttpResponseBase

from apps.core.ids import new_id

Handler = Callable[[HttpRequest], HttpResponseBase]

ID_KEY = "gshare_request_id"  # In a request's META, and in a task's headers.

current_request_id: ContextVar[str] = ContextVar("request_id", default="")
# In a task, the request that led to it. Only the log shows it: a task also does work that others asked for.
nudging_request_id: ContextVar[str] = ContextVar("nudging_request_id", default="")


def request_id_middleware(get_response: Handler) -> Handler:
    """Give each request an id that ties its answer to its audit entries and its lines in the log."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        request.META[ID_KEY] = request_id = new_id("req")
        token = current_request_id.set(request_id)
        try:
            response = get_response(request)
            response["X-Request-Id"] = request_id
            return response
        finally:
            current_request_id.reset(token)

    return middleware
