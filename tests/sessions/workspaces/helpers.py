from apps.notifications.models import Topic
from apps.runtimes.volumes import DiskUsage, DiskUse

GIB = 2**30


def used(percent, *, of_gib=10, **files):
    total = of_gib * GIB
    free = total * (100 - percent) // 100
    return DiskUse(total - free, free, **files)


def sweep(world, **passed):
    world.outage(**passed)
    world.run_task("watch_disks")


def report(world, session, workspace, **volumes):
    """Have a session's next reading, which is then due, be this."""
    world.lab.pod_of(session).disks = DiskUsage(workspace, volumes)
    sweep(world, minutes=5)


def path_of(session):
    return f"/api/v1/sessions/{session.pk}/disk"


def shown(world, session, viewer=None):
    return world.api(viewer or session.owner).get(path_of(session)).json()


def told(user):
    return list(user.notifications.filter(topic=Topic.STORAGE).order_by("created_at", "pk"))
