"""The part of Prometheus's HTTP API that tenants get. A path or a parameter that is not named here reaches no store."""

import math
import re
from collections.abc import Callable
from functools import partial

from django.utils import timezone

from apps.metrics.errors import NotServed, QueryError
from apps.metrics.requests import BUILD_INFO
from apps.monitoring.tenants import fan_out, lookups, queries
from apps.monitoring.tenants.api.parameters import Parameters
from apps.monitoring.tenants.fan_out import Document, Outcome, Patience
from apps.monitoring.tenants.scopes import Scope

Endpoint = Callable[[Scope, Parameters, Patience], Outcome]

FEDERATE = "federate"
_LABEL_VALUES = re.compile(r"api/v1/label/(?P<label>[^/]*)/values")
_LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]{0,999}")


def endpoint_at(path: str) -> Endpoint:
    if endpoint := _ENDPOINTS.get(path):
        return endpoint
    if match := _LABEL_VALUES.fullmatch(path):
        return partial(_label_values, match["label"])
    raise NotServed("gShare does not serve this part of Prometheus's API.")


def _query(scope: Scope, given: Parameters, patience: Patience) -> Outcome:
    at = given.time("time", round(timezone.now().timestamp(), 3))  # One time for every cluster.
    return queries.run(scope, queries.Question(given.text("query"), at, at), patience)


def _query_range(scope: Scope, given: Parameters, patience: Patience) -> Outcome:
    question = queries.Question(given.text("query"), given.time("start"), given.time("end"), given.duration("step"))
    return queries.run(scope, question, patience)


def _series(scope: Scope, given: Parameters, patience: Patience) -> Outcome:
    return lookups.series(scope, _selection(given), patience)


def _labels(scope: Scope, given: Parameters, patience: Patience) -> Outcome:
    return lookups.label_names(scope, _selection(given), patience)


def _label_values(label: str, scope: Scope, given: Parameters, patience: Patience) -> Outcome:
    if not _LABEL_NAME.fullmatch(label):
        raise QueryError("A label's name has only letters, digits and underscores.")
    return lookups.label_values(scope, label, _selection(given), patience)


def _exemplars(scope: Scope, given: Parameters, patience: Patience) -> Outcome:
    return lookups.exemplars(scope, given.text("query"), _selection(given), patience)


def _federate(scope: Scope, given: Parameters, patience: Patience) -> Outcome:
    return lookups.federate(scope, lookups.Selection.of(given.all("match[]")), patience)


def _build_info(scope: Scope, given: Parameters, patience: Patience) -> Outcome:
    """Grafana chooses its requests by the version. The rest describes the site's own machines."""
    request = patience.shared_by(1).request(BUILD_INFO, [])
    document = fan_out.ask_any(fan_out.clusters_of(scope), lambda each: each.store.document(request))
    return Document({"version": document["data"].get("version", "")})


def _nothing(data: object) -> Endpoint:
    """For what Grafana asks for, and no matcher can confine. A help text may be another team's."""
    return lambda *_: Document(data)


def _selection(given: Parameters) -> lookups.Selection:
    return lookups.Selection.of(given.all("match[]"), given.bound("start", -math.inf), given.bound("end", math.inf))


_ENDPOINTS: dict[str, Endpoint] = {
    "api/v1/query": _query,
    "api/v1/query_range": _query_range,
    "api/v1/query_exemplars": _exemplars,
    "api/v1/series": _series,
    "api/v1/labels": _labels,
    "api/v1/metadata": _nothing({}),
    "api/v1/rules": _nothing({"groups": []}),
    "api/v1/status/buildinfo": _build_info,
    FEDERATE: _federate,
}
