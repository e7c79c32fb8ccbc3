"""Keeping the catalogue's images on the nodes, so that a class does not begin by downloading one."""

from contextlib import suppress

from django.conf import settings
from django.utils import timezone

from apps.catalog.models import Image
from apps.catalog.services import registry_credentials
from apps.core.secret_store import SecretUnreadable
from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.runtimes.kubernetes.image_pulls import Puller, Wanted
from apps.sessions.models import Run
from apps.sessions.states import RunPhase


def nudge_pulls() -> None:
    for cluster in Cluster.objects.registered().filter(last_error=""):
        if not cluster.is_local:
            nudge("pull_images", cluster.pk)


def pull(cluster_id: str) -> None:
    if (cluster := Cluster.objects.registered().filter(pk=cluster_id).first()) is None or cluster.is_local:
        return
    images = _catalogue() if settings.PULL_IMAGES_AHEAD else {}
    without_cuda = [each for image, each in images.items() if image.is_default or not image.cuda_version]
    nodes = cluster.nodes.filter(present=True)
    with_cards = set(nodes.filter(devices__present=True).values_list("pk", flat=True))
    wanted = {node.name: list(images.values()) if node.pk in with_cards else without_cuda for node in nodes}
    starting = Run.objects.filter(phase=RunPhase.STARTING, node__cluster=cluster).values_list("node__name", flat=True)
    busy = {*starting, *(node.name for node in nodes if not node.takes_sessions)}
    _puller(cluster).keep(wanted, busy=busy, now=timezone.now())


def clear(cluster: Cluster) -> None:
    """Delete the pods, and the registries' logins beside them."""
    if not (cluster.is_local or cluster.last_error):
        _puller(cluster).keep({}, now=timezone.now())


def _catalogue() -> dict[Image, Wanted]:
    """The default comes first."""
    images = {}
    for image in Image.objects.in_catalog().filter(enabled=True, deleted_at=None).exclude(reference__startswith="/"):
        with suppress(SecretUnreadable):  # Its sessions say so, and the other images need not wait for it.
            images[image] = Wanted(image.reference, registry_credentials(image))
    return images


def _puller(cluster: Cluster) -> Puller:
    return Puller(runtimes.client_for(cluster), f"{cluster.namespace_prefix}image-pulls", owner=cluster.pk)
