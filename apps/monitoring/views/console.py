"""The admin's monitoring page. It asks only the database, and then fetches each part that waits on a cluster."""

from http import HTTPStatus
from typing import Any, cast
from urllib.parse import urlencode

from django import forms
from django.contrib import admin
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.fleet.models import Cluster, Node
from apps.metrics.errors import QueryError
from apps.metrics.prometheus import prometheus_for
from apps.monitoring.console import card_states
from apps.monitoring.console.card_map import Show, card_map
from apps.monitoring.console.card_states import CardStates
from apps.monitoring.console.panels import PANELS, SECTIONS
from apps.monitoring.console.plotting import plot
from apps.monitoring.console.scope import RANGES, Scope

_SHOW_LABELS = {Show.ALL: "All", Show.TROUBLED: "In trouble", Show.IDLE: "Held but idle", Show.FREE: "Free"}


class FilterForm(forms.Form):
    """The page's query string. Whatever it names is looked up, so no text of it reaches a query."""

    cluster = forms.ModelChoiceField(Cluster.objects.registered(), empty_label=None)
    node = forms.ModelChoiceField(Node.objects.filter(deleted=False), required=False, empty_label="All nodes")
    range = forms.ChoiceField(choices={name: label for name, (label, _) in RANGES.items()})
    show = forms.TypedChoiceField(choices=_SHOW_LABELS, coerce=Show)
    page = forms.IntegerField(min_value=1)

    def __init__(self, query: QueryDict) -> None:
        answers = {"range": next(iter(RANGES)), "show": Show.ALL, "page": 1} | query.dict()
        answers.setdefault("cluster", _first_cluster_id())
        super().__init__(answers, label_suffix="")
        if self.is_valid():
            nodes = self.scope.cluster.nodes.filter(deleted=False)
            cast("forms.ModelChoiceField[Node]", self.fields["node"]).queryset = nodes

    def clean(self) -> None:
        # Choosing another cluster still sends the node that was chosen in the last.
        node, cluster = self.cleaned_data.get("node"), self.cleaned_data.get("cluster")
        if node and cluster and node.cluster_id != cluster.pk:
            self.cleaned_data["node"] = None

    @property
    def scope(self) -> Scope:
        answers = self.cleaned_data
        return Scope(answers["cluster"], answers["node"], RANGES[answers["range"]][1])

    def query(self, **changes: Any) -> str:
        """These filters as a query string. It leads to the first page of the map, unless one is named."""
        scope, answers = self.scope, self.cleaned_data
        kept = {"cluster": scope.cluster.pk, "node": scope.node and scope.node.pk, "range": answers["range"]}
        return urlencode({name: value for name, value in {**kept, "show": answers["show"], **changes}.items() if value})

    @property
    def tabs(self) -> list[tuple[Show, str, str]]:
        return [(show, label, self.query(show=show)) for show, label in _SHOW_LABELS.items()]


def _first_cluster_id() -> str:
    """The server's own machine is of least interest where there is any other."""
    clusters = sorted(Cluster.objects.registered(), key=lambda cluster: cluster.is_local)
    return clusters[0].pk if clusters else ""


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
    return admin.site.each_context(request) | {"title": "Monitoring"}
