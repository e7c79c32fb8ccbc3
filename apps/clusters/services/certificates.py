"""Passing a renewed certificate on to the copy beside a cluster's gateway."""

from django.conf import settings

from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.runtimes.kubernetes import objects


def nudge_all() -> None:
    with_gateway = Cluster.objects.registered().filter(last_error="").exclude(gateway_token_digest="")
    for cluster_id in with_gateway.exclude(tls_secret="").values_list("pk", flat=True):
        nudge("renew_certificate_copy", cluster_id)


def renew_copy(cluster_id: str) -> None:
    from apps.runtimes.kubernetes import manifests, tls  # Takes a second to import.

    cluster = Cluster.objects.get(pk=cluster_id)
    client = runtimes.client_for(cluster)
    # Where attach_cluster and the chart put a gateway.
    for namespace in {tls.GATEWAY_NAMESPACE, settings.SESSION_NETWORK.control_plane_namespace} - {""}:
        found = client.find(objects.SECRETS, tls.COPY, namespace=namespace)
        if found and objects.label(found, manifests.OWNER_LABEL) == cluster.pk:
            copy = tls.copy_for(client, cluster.tls_secret, namespace, owner=cluster.pk)
            if copy and copy["data"] != found.get("data"):
                client.overwrite(objects.SECRETS, copy)
