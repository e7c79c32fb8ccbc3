"""Which nodes a session avoids for a while, because they lately failed it."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import F, Q
from django.utils import timezone

from apps.sessions.models import Run
from apps.sessions.states import StopCause

# After a node's first refusal of a session, its second, and any further one.
BACK_OFF = (timedelta(minutes=5), timedelta(minutes=15), timedelta(minutes=30))
REMEMBERED_FOR = timedelta(hours=2)
NODE_STATUS_LAG = timedelta(seconds=20)  # By default, a kubelet tells the API server of a change within 10 s.


@dataclass(frozen=True)
class Shun:
    until: datetime
    refusal: str  # The cluster's reason, if it gave one.


def by_session() -> dict[str, dict[str, Shun]]:
    """The nodes that would not take its pod, and those whose counts may still include its failed device."""
    now = timezone.now()
    is_not_yet_reported = Q(node__cluster__reported_at__lt=F("stopped_at") + NODE_STATUS_LAG)
    left_a_failed_device = Q(stop_cause=StopCause.DEVICE_FAULT) & ~Q(resources={}) & is_not_yet_reported
    # Uncordoning is how an admin says that a node has been mended.
    refused = Q(stop_cause=StopCause.UNSCHEDULABLE) & ~Q(node__uncordoned_at__gt=F("stopped_at"))
    misplaced = Run.objects.filter(refused | left_a_failed_device, stopped_at__gt=now - REMEMBERED_FOR)
    refusals: Counter[tuple[str, str]] = Counter()
    shunned: defaultdict[str, dict[str, Shun]] = defaultdict(dict)
    for session_id, node_id, at, refusal in misplaced.order_by("stopped_at").values_list(
        "session", "node", "stopped_at", "refusal"
    ):
        earlier = refusals[session_id, node_id] if refusal else 0
        refusals[session_id, node_id] += bool(refusal)
        if at and (until := at + BACK_OFF[min(earlier, len(BACK_OFF) - 1)]) > now:
            shunned[session_id][node_id] = Shun(until, refusal)
    return shunned
