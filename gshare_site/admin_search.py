"""The admin's one search: people, groups, work and hardware by name, a page by its title, and anything by its id."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.apps import apps
from django.contrib import admin
from django.db import models
from django.db.models import Case, Q, When
from django.http import HttpRequest

from apps.audit.models import AuditEntry
from apps.core.ids import NewId
from apps.core.templatetags.admin_ui import admin_path
from gshare_site import admin_navigation as navigation

MAX_QUERY_LENGTH = 200
MOST_OF_A_KIND = 8

# Also as in a pasted address, a hostname or a log line.
_ID = re.compile(r"(?<![a-z0-9])([a-z]{3})[_-]([0-9a-z]{26})(?![a-z0-9])", re.IGNORECASE)


@dataclass(frozen=True)
class _Kind:
    label: str
    name_field: str
    related: str  # What the row's name and `details` read.
    details: Callable[[Any], list[object]]


_KINDS = [
    _Kind("accounts.User", "email", "", lambda user: [user.name, not user.is_active and "disabled"]),
    _Kind("accounts.Group", "name", "organization", lambda group: [group.organization, group.namespace]),
    _Kind("accounts.Organization", "name", "", lambda organization: []),
    _Kind("gpu_sessions.Session", "name", "owner", lambda session: [session.owner, session.state]),
    _Kind("gpu_sessions.Job", "name", "session__owner", lambda job: [job.session.owner, job.state]),
    _Kind("bookings.Booking", "name", "owner", lambda booking: [booking.owner, booking.slot]),
    _Kind("storage.Volume", "name", "owner group", lambda volume: [volume.owner or volume.group]),
    _Kind("fleet.Cluster", "name", "", lambda cluster: [cluster.state]),
    _Kind("fleet.Node", "name", "cluster", lambda node: [node.cluster, node.state]),
    _Kind("fleet.Device", "uuid", "node offering", lambda card: [card.uuid]),
]


@dataclass(frozen=True)
class Match:
    name: str
    path: str
    details: str = ""


@dataclass(frozen=True)
class Matches:
    heading: str
    matches: list[Match]
    path_of_all: str = ""  # If there are more.


def id_in(query: str) -> str:
    return f"{found[1].lower()}_{found[2].upper()}" if (found := _ID.search(query)) else ""


def page_of(row_id: str, site: admin.AdminSite, request: HttpRequest) -> str:
    """Empty if no page shows such a row."""
    maker = NewId(row_id.partition("_")[0])
    for model in apps.get_models():
        is_its_table = site.is_registered(model) and model._meta.pk.default == maker
        if is_its_table and (row := site.get_model_admin(model).get_object(request, row_id)):
            return admin_path(row)
    return ""


def traces_of(row_id: str) -> list[Matches]:
    """What was deleted or retired is still in the audit log."""
    entries = list(AuditEntry.objects.filter(target_id=row_id)[: MOST_OF_A_KIND + 1])
    return _section(AuditEntry, row_id, entries, lambda entry: [entry.actor, f"{entry.created_at:%d %b %Y}"])


def by_name(query: str, site: admin.AdminSite, request: HttpRequest) -> list[Matches]:
    """Each list is searched as its own box would, so that "See all" shows the same rows."""
    found = []
    for kind in _KINDS:
        page = site.get_model_admin(apps.get_model(kind.label))
        rows, _ = page.get_search_results(request, page.get_queryset(request).prefetch_related(None), query)
        if kind.related:
            rows = rows.select_related(*kind.related.split())
        exact_first = Case(When(Q(**{f"{kind.name_field}__iexact": query}), then=0), default=1)
        rows = rows.order_by(exact_first, *(page.model._meta.ordering or [kind.name_field]))
        found += _section(page.model, query, list(rows[: MOST_OF_A_KIND + 1]), kind.details)
    return found + _pages(query)


def _pages(query: str) -> list[Matches]:
    listed = (entry for section in [*navigation.sections(), navigation.internal_tables()] for entry in section.entries)
    entries = [entry for entry in [*navigation.pages(), *listed] if query.lower() in entry.name.lower()]
    return [Matches("Pages", [Match(entry.name, entry.path) for entry in entries])] if entries else []


def _section(
    model: type[models.Model], query: str, rows: list[Any], details: Callable[[Any], list[object]]
) -> list[Matches]:
    entry = navigation.entry_of(model)
    matches = [
        Match(str(row), admin_path(row), " · ".join(str(each) for each in details(row) if each))
        for row in rows[:MOST_OF_A_KIND]
    ]
    path_of_all = f"{entry.path}?{urlencode({'q': query})}" if len(rows) > MOST_OF_A_KIND else ""
    return [Matches(entry.name, matches, path_of_all)] if matches else []
