"""Keeping the catalogue's images on the nodes, so that a class does not begin by downloading one."""

from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from apps.catalog.models import Image
from apps.catalog.services import registry_credentials
from apps.core.secret_store import SecretUnreadable
from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.runtimes.kubernetes.image_pulls import Puller, Wanted
from apps.sessions.lessons.models import Lesson
from apps.sessions.models import Run
from apps.sessions.states import RunPhase

LESSONS_AHEAD = timedelta(hours=12)


def nudge_pulls() -> None:
    for cluster in Cluster.objects.registered().filter(last_error=""):
        if not cluster.is_local:
            nudge("pull_images", cluster.pk)


def pull(cluster_id: str) -> None:
    if (cluster := Cluster.objects.registered().filter(pk=cluster_id).first()) is None or cluster.is_local:
        return
    for_lessons = _of_coming_lessons()
    catalogue = _catalogue() if settings.PULL_IMAGES_AHEAD or for_lessons else {}
    images = catalogue if settings.PULL_IMAGES_AHEAD else {}
    without_cuda = [each for image, each in images.items() if image.is_default or not image.cuda_version]
    nodes = cluster.nodes.filter(present=True)
    with_cards = set(nodes.filter(devices__present=True).values_list("pk", flat=True))
    wanted = {}
    for node in nodes:
        first = [catalogue[image] for image in for_lessons.get(node.pk, ()) if image in catalogue]
        wanted[node.name] = [*first, *(images.values() if node.pk in with_cards else without_cuda)]
    starting = Run.objects.filter(phase=RunPhase.STARTING, node__cluster=cluster).values_list("node__name", flat=True)
    busy = {*starting, *(node.name for node in nodes if not node.takes_sessions)}
    _puller(cluster).keep(wanted, busy=busy, now=timezone.now())


def clear(cluster: Cluster) -> None:
    """Delete the pods, and the registries' logins beside them."""
    if not (cluster.is_local or cluster.last_error):
        _puller(cluster).keep({}, now=timezone.now())


def _of_coming_lessons() -> dict[str, list[Image]]:
    """By booked node, the soonest first. Their sessions would pull these anyway, so the setting leaves them in."""
    soon = Lesson.objects.upcoming().filter(booking__starts_at__lte=timezone.now() + LESSONS_AHEAD)
    images = defaultdict(list)
    for lesson in soon.select_related("booking", "template__image"):
        for node_id in lesson.booking.node_ids:
            images[node_id].append(lesson.template.image)
    return images


def _catalogue() -> dict[Image, Wanted]:
    """The default comes first."""
    images = {}
    for image in Image.objects.in_catalog().filter(enabled=True, deleted_at=None).exclude(reference__startswith="/"):
        with suppress(SecretUnreadable):  # Its sessions say so, and the other images need not wait for it.
            images[image] = Wanted(image.reference, registry_credentials(image))
    return images


def _puller(cluster: Cluster) -> Puller:
    return Puller(runtimes.client_for(cluster), f"{cluster.namespace_prefix}image-pulls", owner=cluster.pk)
