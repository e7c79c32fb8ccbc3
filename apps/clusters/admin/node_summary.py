"""A cluster's nodes in brief, for its row in the list and for its page."""

from django.db.models import Count, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.template.loader import render_to_string

from apps.fleet.models import Cluster
from apps.sessions.models import Run

MOST_SHOWN = 25


def render(cluster: Cluster) -> str:
    """Those in trouble come first, so that they are seen however many there are."""
    nodes, present = cluster.nodes.filter(deleted=False), Q(devices__present=True)
    runs = Run.objects.live().filter(node=OuterRef("pk")).order_by().values("node").annotate(n=Count("pk"))
    counted = nodes.select_related("pool").annotate(
        cards=Count("devices", filter=present),
        cards_in_use=Count("devices", filter=present & Q(devices__reserved_slots__gt=0)),
        cards_out=Count("devices", filter=present & (Q(devices__fenced=True) | Q(devices__healthy=False))),
        run_count=Coalesce(Subquery(runs.values("n")), 0),
    )
    shown = counted.order_by("online", "-cards_out", "-cordoned", "schedulable", "name")[:MOST_SHOWN]
    return render_to_string("admin/fleet/nodes.html", {"cluster": cluster, "nodes": shown, "count": nodes.count()})
