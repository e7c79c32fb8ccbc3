"""The monitoring page's query string. Whatever it names is looked up, so no text of it reaches a query."""

from typing import Any, cast
from urllib.parse import urlencode

from django import forms
from django.http import QueryDict

from apps.fleet.models import Cluster, Node
from apps.monitoring.console.card_map import Show
from apps.monitoring.console.scope import RANGES, Scope

_SHOW_LABELS = {Show.ALL: "All", Show.TROUBLED: "In trouble", Show.IDLE: "Held but idle", Show.FREE: "Free"}


class FilterForm(forms.Form):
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
