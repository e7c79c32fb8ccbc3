"""Noticing the requests that are turned away."""

from http import HTTPStatus
from typing import TYPE_CHECKING

from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponseBase

from apps.audit.services import record_denial
from apps.core.models import Row
from apps.core.request_id import Handler

if TYPE_CHECKING:
    from apps.accounts.models import User
    from apps.accounts.scopes import Scope

_HIDDEN_FLAG = "gshare.target_is_hidden"


def get_visible_or_404(request: HttpRequest, visible: QuerySet[Row], pk: str) -> Row:
    """The caller cannot tell a hidden row from a missing one. The audit log can."""
    if row := visible.filter(pk=pk).first():
        return row
    request.META[_HIDDEN_FLAG] = visible.model._default_manager.filter(pk=pk).exists()
    raise Http404(f"No such {visible.model._meta.verbose_name}.")


def get_administered(request: HttpRequest, user: "User", pk: str) -> "Scope":
    """404 for a group or organization that the person cannot see, and 403 for one that they see but do not run."""
    scope: Scope = get_visible_or_404(request, user.visible_scopes(pk), pk)
    user.check_administers(scope)
    return scope


def denial_middleware(get_response: Handler) -> Handler:
    """Record denials out here, where no transaction of the view's can roll them back."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        denied = response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        if (match := request.resolver_match) and (denied or request.META.get(_HIDDEN_FLAG)):
            actor = request.user if request.user.is_authenticated else None
            record_denial(
                actor=actor,
                target=match.view_name,
                # Anyone can invent ids, so the anonymous get one entry for each route.
                target_id=match.kwargs.get("pk", "") if actor else "",
                attempt=f"{request.method} {request.get_full_path().partition('?')[0]}",
            )
        return response

    return middleware
