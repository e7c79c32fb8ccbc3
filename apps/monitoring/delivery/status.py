"""The status of a MetricAccess resource."""

from datetime import UTC, datetime

from django.utils import timezone

from apps.core.wording import listed
from apps.monitoring.delivery.models import MetricAccess, State
from apps.runtimes.kubernetes.metric_access import Declaration
from apps.runtimes.kubernetes.objects import Json

NOT_LIFTED = "metricIsolation: false takes a super_admin's approval. Until then, only your own series are delivered."

_MESSAGES = {
    State.OFF: "remoteWrite is off. Queries through gShare need no MetricAccess.",
    State.PENDING: "The first batch has yet to be collected.",
    State.DELIVERING: "Every replica took its last batch.",
}


def of_delivery(access: MetricAccess, declaration: Declaration) -> Json:
    message = access.last_error or _MESSAGES[access.state]
    conditions = [_condition("Ready", access.state == State.DELIVERING, access.state.label, message)]
    if access.isolation_lifted:
        conditions.append(_condition("Isolated", False, "Lifted", "A super_admin allows every tenant's series."))
    elif access.wants_all_tenants:
        conditions.append(_condition("Isolated", True, "NotApproved", NOT_LIFTED))
    if access.unmatched:
        patterns = listed([each["pattern"] for each in access.unmatched])
        conditions.append(_condition("PatternsMatch", False, "NoMatch", f"Nothing matches {patterns}."))
    replicas = [
        {
            "name": cursor.replica,
            "deliveredUntil": _time(cursor.delivered_until),
            "series": cursor.series_count,
            **_if_set(error=cursor.error),
        }
        for cursor in access.replicas
    ]
    remote_write = {
        "active": access.due_at is not None,
        "metricsCollected": access.series_count,
        "seriesDelivered": access.series_delivered,
        **_if_set(
            lastCollection=access.collected_until and _time(access.collected_until),
            lastError=access.last_error,
            lastGap=access.last_gap,
            replicas=replicas,
        ),
    }
    findings = _if_set(validatedMetrics=access.matched, unmatchedMetrics=access.unmatched)
    return _stamped({"conditions": conditions, "remoteWrite": remote_write, **findings}, declaration)


def of_refusal(reason: str, declaration: Declaration) -> Json:
    conditions = [_condition("Ready", False, State.REFUSED.label, reason)]
    return _stamped({"conditions": conditions, "remoteWrite": {"active": False, "lastError": reason}}, declaration)


def _stamped(status: Json, declaration: Declaration) -> Json:
    """Times move only when something else does, so that an unchanged status need not be written."""
    now, old = _time(timezone.now()), declaration.status
    since = {(each["type"], each["status"]): each.get("lastTransitionTime") for each in old.get("conditions", [])}
    for condition in status["conditions"]:
        condition["observedGeneration"] = declaration.generation
        condition["lastTransitionTime"] = since.get((condition["type"], condition["status"])) or now
    return old if status | {"lastUpdated": old.get("lastUpdated")} == old else status | {"lastUpdated": now}


def _condition(kind: str, holds: bool, reason: str, message: str) -> Json:
    return {"type": kind, "status": str(holds), "reason": reason, "message": message}


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _if_set(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
