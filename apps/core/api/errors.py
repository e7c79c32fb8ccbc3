"""Every API error has one shape: {"error": {"code", "message", "details", "request_id"}}."""

from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS
from django.core.exceptions import ValidationError as ModelValidationError
from django.db import IntegrityError
from django.http import Http404, JsonResponse
from rest_framework import exceptions
from rest_framework.serializers import as_serializer_error
from rest_framework.settings import api_settings

from apps.core.errors import Refusal
from apps.core.request_id import current_request_id

MAX_MESSAGE_LENGTH = 2000


def error_response(status: int, code: str, message: str, details: Mapping[str, Any] | None = None) -> JsonResponse:
    error = {
        "code": code,
        "message": message[:MAX_MESSAGE_LENGTH],
        "details": details or {},
        "request_id": current_request_id.get(),
    }
    return JsonResponse({"error": error}, status=status)


def refusal_response(refusal: Refusal) -> JsonResponse:
    response = error_response(refusal.status, refusal.code, refusal.message, refusal.details)
    if seconds := refusal.details.get("retry_after_seconds"):
        response["Retry-After"] = str(seconds)
    return response


def handle_exception(error: Exception, context: Mapping[str, Any]) -> JsonResponse | None:
    if isinstance(error, Refusal):
        return refusal_response(error)
    if isinstance(error, ModelValidationError | exceptions.ValidationError):
        fields = as_serializer_error(error)
        return error_response(HTTPStatus.BAD_REQUEST, "invalid", " ".join(_sentences(fields)), fields)
    if isinstance(error, Http404):
        return error_response(HTTPStatus.NOT_FOUND, "not_found", str(error) or "There is no such format.")
    if isinstance(error, IntegrityError):
        message = "This clashed with a change made at the same moment. Nothing was changed."
        return error_response(HTTPStatus.CONFLICT, "conflict", message)
    if isinstance(error, exceptions.APIException):
        code = "forbidden" if isinstance(error, exceptions.PermissionDenied) else error.default_code
        response = error_response(error.status_code, code, str(error.detail))
        if challenge := getattr(error, "auth_header", None):
            response["WWW-Authenticate"] = challenge
        return response
    return None


def _sentences(problems: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(problems, dict):
        for name, inner in problems.items():
            is_field = name not in (NON_FIELD_ERRORS, api_settings.NON_FIELD_ERRORS_KEY)
            yield from _sentences(inner, (*path, str(name)) if is_field else path)
    elif isinstance(problems, list):
        for inner in problems:
            yield from _sentences(inner, path)
    else:
        yield f"{'.'.join(path)}: {problems}" if path else str(problems)
