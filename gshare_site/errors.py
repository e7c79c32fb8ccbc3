"""Errors that no view caught: JSON under the API, a page elsewhere."""

import sys
from http import HTTPStatus

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.loader import render_to_string
from django.views import defaults

from apps.core import data_folder, outages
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
    error = sys.exc_info()[1]
    if data_folder.is_for_lack_of_room(error):
        message = "gShare's disk is full, so this could not be done. An admin has to make room."
        return _unavailable(request, data_folder.DiskFull.status, data_folder.DiskFull.code, message)
    if outages.is_database_outage(error):
        return _database_unavailable(request)
    if outages.is_lock_timeout(error):
        return _database_unavailable(request, "busy", outages.BUSY_MESSAGE)
    if _is_for_api(request):
        message = "Something went wrong in gShare. Its log has the details."
        return error_response(HTTPStatus.INTERNAL_SERVER_ERROR, "server_error", message)
    return defaults.server_error(request)


def outage_middleware(get_response: Handler) -> Handler:
    """Once the database is known to be away, begin nothing, and spare the log a traceback for each request."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        return _database_unavailable(request) if outages.database_is_away.is_set() else get_response(request)

    return middleware


def nul_middleware(get_response: Handler) -> Handler:
    """PostgreSQL cannot compare text with a NUL in it, and the admin passes URLs to it unchecked."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path_info.startswith("/admin/") and "%00" in request.get_full_path():
            raise BadRequest("An address cannot hold a NUL character.")
        return get_response(request)

    return middleware


def _database_unavailable(
    request: HttpRequest, code: str = "database_unavailable", message: str = outages.MESSAGE
) -> HttpResponse:
    response = _unavailable(request, HTTPStatus.SERVICE_UNAVAILABLE, code, message)
    response["Retry-After"] = str(outages.RETRY_AFTER_SECONDS)
    return response


def _unavailable(request: HttpRequest, status: HTTPStatus, code: str, message: str) -> HttpResponse:
    if request.path_info.startswith(("/api/", "/internal/agent/", "/internal/operator/")):
        return error_response(status, code, message)
    # Without the request, or the page would look up who is signed in.
    return HttpResponse(render_to_string("503.html", {"reason": message, "status": status.value}), status=status)


def _is_for_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")
