"""Keeping two clusters from reading each other's series out of one Prometheus."""

from django.core.exceptions import ValidationError

from apps.fleet.models import Cluster


def check_told_apart(cluster: Cluster, *, has_credentials: bool, before: Cluster | None = None) -> None:
    """Credentials may choose a tenant of the store, so two clusters that both have some are taken to differ."""
    for other in Cluster.objects.registered().exclude(pk=cluster.pk):
        if not _share_a_store(cluster, other) or (has_credentials and other.has_prometheus_credentials):
            continue
        # A pair that shares one already is mended one cluster at a time.
        is_other_fine = other.prometheus_matcher or (before and _share_a_store(before, other))
        if cluster.prometheus_matcher in ("", other.prometheus_matcher) or not is_other_fine:
            raise ValidationError(
                f"{other} has the same Prometheus, so each would read the other's series. "
                "Give each a prometheus_matcher of its own."
            )


def _share_a_store(one: Cluster, other: Cluster) -> bool:
    """A Service that is reached through the API server is a different one in each cluster."""
    return any(
        url in other.prometheus_urls and not (one.proxied_service(url) or other.proxied_service(url))
        for url in one.prometheus_urls
    )
