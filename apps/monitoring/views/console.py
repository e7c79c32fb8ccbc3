"""The admin's monitoring page. It asks only the database, and then fetches each part that waits on a cluster."""

from http import HTTPStatus
from typing import Any

from django.contrib import admin
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.fleet.models import Cluster
from apps.metrics.errors import QueryError
from apps.metrics.prometheus import prometheus_for
from apps.monitoring.console import card_states
from apps.monitoring.console.card_map import card_map
from apps.monitoring.console.card_states import CardStates
from apps.monitoring.console.panels import PANELS, SECTIONS
from apps.monitoring.console.plotting import plot
from apps.monitoring.views.filters import FilterForm


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    if not (form := FilterForm(request.GET)).is_valid():
        return _refuse(request, form)
    return _render(request, "overview", form, sections=SECTIONS, **_map(form, CardStates()))


@require_safe
def cards(request: HttpRequest) -> HttpResponse:
    if not (form := FilterForm(request.GET)).is_valid():
        return _refuse(request, form)
    states = card_states.measure(form.scope.cluster)
    return _render(request, "cards", form, is_measured=True, problems=states.problems, **_map(form, states))


@require_safe
def panel(request: HttpRequest, name: str) -> HttpResponse:
    if (found := PANELS.get(name)) is None:
        raise Http404("No such panel.")
    if not (form := FilterForm(request.GET)).is_valid():
        return _refuse(request, form)
    try:
        prometheus = prometheus_for(form.scope.cluster)
        outcome: dict[str, object] = {"chart": prometheus and plot(found, form.scope, prometheus)}
    except QueryError as error:
        outcome = {"problem": str(error)}
    return _render(request, "panel", form, panel=found, is_measured=True, **outcome)


def _map(form: FilterForm, states: CardStates) -> dict[str, Any]:
    found = card_map(form.scope, states, show=form.cleaned_data["show"], page_number=form.cleaned_data["page"])
    page = found.page
    return {
        "map": found,
        "tabs": [(show, label, found.counts[show], query) for show, label, query in form.tabs],
        "page_query": form.query(page=page.number),
        "previous_query": page.has_previous() and form.query(page=page.number - 1),
        "next_query": page.has_next() and form.query(page=page.number + 1),
    }


def _render(request: HttpRequest, page: str, form: FilterForm, **context: Any) -> HttpResponse:
    context |= {"form": form, "scope": form.scope, "query": form.query()}
    return render(request, f"admin/monitoring/{page}.html", _page_context(request) | context)


def _refuse(request: HttpRequest, form: FilterForm) -> HttpResponse:
    has_clusters = Cluster.objects.registered().exists()
    context = _page_context(request) | {"form": form, "has_clusters": has_clusters}
    status = HTTPStatus.BAD_REQUEST if has_clusters else HTTPStatus.OK
    return render(request, "admin/monitoring/nothing.html", context, status=status)


def _page_context(request: HttpRequest) -> dict[str, Any]:
    return admin.site.each_context(request) | {"title": "Monitoring", "is_nav_sidebar_enabled": False}
