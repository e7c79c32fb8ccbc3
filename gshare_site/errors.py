"""Errors that no view caught: JSON under the API, a page elsewhere."""

from http import HTTPStatus

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views import defaults

from apps.core.api.errors import error_response
from apps.core.request_id import Handler


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if _is_for_api(request):
        return error_response(HTTPStatus.BAD_REQUEST, "bad_request", "The request's host or size is not allowed.")
    return defaults.bad_request(request, exception)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if _is_for_api(request):
        message = "There is nothing at this address. API paths have no trailing slash."
        return error_response(HTTPStatus.NOT_FOUND, "not_found", message)
    return defaults.page_not_found(request, exception)


def server_error(request: HttpRequest) -> HttpResponse:
    if _is_for_api(request):
        message = "Something went wrong in gShare. Its log has the details."
        return error_response(HTTPStatus.INTERNAL_SERVER_ERROR, "server_error", message)
    return defaults.server_error(request)


def nul_middleware(get_response: Handler) -> Handler:
    """PostgreSQL cannot compare text with a NUL in it, and the admin passes URLs to it unchecked."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path_info.startswith("/admin/") and "%00" in request.get_full_path():
            raise BadRequest("An address cannot hold a NUL character.")
        return get_response(request)

    return middleware


def _is_for_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")
