"""`/prometheus/`: from a request's bytes to an answer's, whichever server brought them."""

import base64
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from apps.core.http import PackedReply
from apps.metrics.errors import QueryError, Throttled, Unauthenticated, WrongMethod
from apps.metrics.promql import QueryRefused
from apps.monitoring.tenants import identity
from apps.monitoring.tenants.api import endpoints
from apps.monitoring.tenants.api.parameters import Parameters, form_in
from apps.monitoring.tenants.fan_out import Document, Outcome, Patience
from apps.monitoring.tenants.limits import MAX_CREDENTIAL_LENGTH, MAX_FORM_BYTES
from apps.monitoring.tenants.models import NAMESPACE_NAME
from apps.monitoring.tenants.throttle import throttle

PREFIX = "/prometheus/"

_JSON = {"Content-Type": "application/json"}
_TEXT = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
_ALWAYS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?! *; *q=0(\.0*)? *(,|$))")


@dataclass(frozen=True, repr=False)
class Call:
    method: str
    path: str  # After the prefix.
    query_string: bytes
    headers: Mapping[str, str]  # By lower-case name.
    body: bytes


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    body: bytes


@csrf_exempt  # No cookie opens it.
def view(request: HttpRequest, path: str) -> HttpResponse:
    """For any server but gShare's ASGI application, which has a shorter way to `answer`."""
    query_string = request.META.get("QUERY_STRING", "").encode("latin-1", errors="replace")
    headers = {name.lower(): value for name, value in request.headers.items()}
    given = answer(Call(request.method or "", path, query_string, headers, request.body))
    return HttpResponse(given.body, status=given.status, headers=given.headers)


def answer(call: Call) -> Answer:
    try:
        return _success(_outcome(call), _TEXT if call.path == endpoints.FEDERATE else _JSON)
    except QueryRefused as refusal:
        return failure(QueryError(str(refusal)))
    except QueryError as error:
        return failure(error)


def failure(error: QueryError) -> Answer:
    headers = _ALWAYS | _JSON
    match error:
        case Unauthenticated():
            headers["WWW-Authenticate"] = 'Basic realm="gShare metrics", Bearer'
        case Throttled():
            headers["Retry-After"] = str(math.ceil(error.retry_after_seconds))
        case WrongMethod():
            headers["Allow"] = "GET, POST"
    return Answer(error.status, headers, _dumped({"status": "error", "errorType": error.kind, "error": str(error)}))


def _outcome(call: Call) -> Outcome:
    scope = identity.scope_for(_claim_in(call.headers))
    endpoint = endpoints.endpoint_at(call.path)
    if call.method not in ("GET", "POST"):
        raise WrongMethod("Use GET or POST.")
    given = _parameters_in(call)
    timeout = given.duration("timeout", math.inf)
    with throttle().turn_of(scope.tenant, seconds=timeout):
        seconds = min(timeout, settings.TENANT_QUERY_SECONDS)
        accepts_gzip = bool(_ACCEPTS_GZIP.search(call.headers.get("accept-encoding", "")[:200]))
        return endpoint(scope, given, Patience.of(seconds, may_stay_packed=accepts_gzip))


def _claim_in(headers: Mapping[str, str]) -> identity.Claim:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    username, secret = "", secret.strip()
    if len(secret) > MAX_CREDENTIAL_LENGTH or scheme.lower() not in ("bearer", "basic"):
        secret = ""
    elif scheme.lower() == "basic":
        try:
            username, _, secret = base64.b64decode(secret, validate=True).decode().partition(":")
        except ValueError:
            secret = ""
    namespace = headers.get("x-tenant-namespace", "").strip()
    if namespace and not re.match(NAMESPACE_NAME, namespace):
        raise QueryError("X-Tenant-Namespace takes the name of one namespace.")
    # HTTP's headers are Latin-1 in name only.
    cluster = headers.get("x-tenant-cluster", "").encode("latin-1", errors="replace").decode(errors="replace").strip()
    if not all(name.isprintable() and len(name) <= 256 for name in (cluster, username)):
        raise QueryError("A username, or X-Tenant-Cluster, is at most 256 printable characters.")
    return identity.Claim(secret, username, cluster, namespace)


def _parameters_in(call: Call) -> Parameters:
    body = call.body if call.method == "POST" else b""
    if len(call.query_string) + len(body) > MAX_FORM_BYTES:
        raise QueryError(f"A request's parameters can have at most {MAX_FORM_BYTES // 1024} KiB.")
    return Parameters(call.query_string, body and form_in(body, call.headers.get("content-type", "")))


def _success(outcome: Outcome, content_type: dict[str, str]) -> Answer:
    if isinstance(outcome, Document):
        warnings = {"warnings": outcome.warnings} if outcome.warnings else {}
        return Answer(HTTPStatus.OK, _ALWAYS | _JSON, _dumped({"status": "success", "data": outcome.data, **warnings}))
    packing = {"Content-Encoding": "gzip"} if isinstance(outcome, PackedReply) else {}
    return Answer(HTTPStatus.OK, _ALWAYS | content_type | packing, outcome.body)


def _dumped(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()
