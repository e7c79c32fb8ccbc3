"""`/federate`: the latest sample of each of a tenant's series, in the text format that Prometheus scrapes."""

import re
from collections import defaultdict
from http import HTTPStatus

from django.utils import timezone

from apps.core.http import Reply
from apps.fleet.models import Cluster
from apps.metrics.backends import FEDERATE
from apps.monitoring.tenants import fan_out, scopes
from apps.monitoring.tenants.fan_out import Patience
from apps.monitoring.tenants.lookups import Selection
from apps.monitoring.tenants.scopes import ClusterScope, Scope

_SAMPLE = re.compile(r"(?P<name>[a-zA-Z_:][a-zA-Z0-9_:]*)(\{(?P<labels>.*)\})? (?P<reading>[^ ]+( [^ ]+)?)")
_LABEL = re.compile(r'([a-zA-Z_][a-zA-Z0-9_]*)="([^"\\]*(?:\\.[^"\\]*)*)"')


def federate(scope: Scope, selection: Selection, patience: Patience) -> Reply:
    """The format has no place for warnings, so they are comments at the top."""
    clusters, is_labelled = selection.clusters_in(scope)
    since = scopes.oldest_read(timezone.now().timestamp())

    def ask(scope: ClusterScope, patience: Patience) -> Reply:
        form = selection.form(scope.matchers(since=since), scope.cluster.name if is_labelled else None)
        return scope.store.ask(patience.request(FEDERATE, form))

    warnings = scopes.withheld_warnings(clusters, since=since)
    if not (is_labelled or warnings):
        return ask(clusters[0], patience)
    gathered = fan_out.gather(clusters, ask, patience)
    lines = [f"# WARNING {' '.join(warning.split())}" for warning in [*gathered.warnings, *warnings]]
    families = defaultdict(list)  # The format wants each name's samples together.
    for cluster, reply in gathered.parts:
        for line in reply.body.decode(errors="replace").split("\n"):
            if sample := _SAMPLE.fullmatch(line):
                families[sample["name"]].append(_labelled(sample, cluster) if is_labelled else line)
    for name, samples in sorted(families.items()):
        lines += [f"# TYPE {name} untyped", *samples]
    return Reply(HTTPStatus.OK, "".join(f"{line}\n" for line in lines).encode())


def _labelled(sample: re.Match[str], cluster: Cluster) -> str:
    """The values stay escaped as they came, so only the cluster's name has to be."""
    labels = fan_out.with_cluster(dict(_LABEL.findall(sample["labels"] or "")), cluster)
    labels["cluster"] = cluster.name.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    written = ",".join(f'{name}="{value}"' for name, value in sorted(labels.items()))
    return f"{sample['name']}{{{written}}} {sample['reading']}"
