"""The rule groups. They run apart, so what one reads of another's series may be a minute old."""

from apps.monitoring.rules import (
    allocation,
    cards,
    clusters,
    control_plane,
    efficiency,
    nodes,
    readings,
    tenants,
    traffic,
)
from apps.monitoring.rules.builders import Group, Site


def every(site: Site) -> list[Group]:
    """Each comes after those that it reads."""
    return [
        tenant(site),
        Group("gpu.recording.node.1m", [*cards.rules(site), *nodes.rules(site), *allocation.rules(site)]),
        Group("gpu.recording.cluster.1m", clusters.rules(site)),
        Group("gpu.recording.efficiency.1m", efficiency.rules(site)),
        Group("gpu.recording.throttle.validation.5m", alerts=[efficiency.throttle_validation(site)], minutes=5),
        Group("gshare.control_plane.1m", control_plane.rules(site), control_plane.alerts(site)),
    ]


def tenant(site: Site) -> Group:
    return Group("gpu.recording.tenant.1m", [*readings.rules(site), *tenants.rules(site), *traffic.rules(site)])
