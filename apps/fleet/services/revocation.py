"""Revoking the credential that `attach_cluster` made. It may delete Secrets, so it can delete its own."""

import base64
import json
from enum import StrEnum
from http import HTTPStatus

from apps.core import secret_store
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.runtimes.kubernetes import kubeconfig, objects
from apps.runtimes.protocol import Rejected, Unavailable

# The names in docs/operate/clusters.md and deploy/metric-access, so that an account made by hand is taken over.
NAMESPACE = ACCOUNT = "gshare"
SECRET = "gshare-credential"  # noqa: S105 (a name)


class Fate(StrEnum):
    """What has become of a deregistered cluster's credential."""

    REVOKED = "revoked"
    PENDING = "pending"
    UNREACHED = "unreached"
    NOT_OURS = "not_ours"
    THE_CHARTS = "the_charts"
    IN_USE_AGAIN = "in_use_again"


def revoke(cluster: Cluster) -> Fate:
    """Safe to repeat. Raises `RuntimeFailure` if the cluster cannot be asked."""
    if not _is_from_our_secret(token := _token_of(cluster)):
        return Fate.NOT_OURS
    if any(_token_of(again) == token for again in Cluster.objects.registered().filter(uid=cluster.uid)):
        return Fate.IN_USE_AGAIN
    from apps.runtimes.kubernetes.client import ApiError  # Takes a second to import.

    client = runtimes.client_for(cluster)
    try:
        secret = client.find(objects.SECRETS, SECRET, namespace=NAMESPACE)
        # Kubernetes accepts a token for some seconds after its Secret has gone or been replaced.
        if secret and base64.b64decode(secret.get("data", {}).get("token", "")).decode() == token:
            if objects.annotation(secret, "meta.helm.sh/release-name"):
                return Fate.THE_CHARTS  # The next upgrade would bring the same token back.
            client.delete(objects.SECRETS, SECRET, namespace=NAMESPACE)
    except ApiError as error:
        if not (error.code == HTTPStatus.UNAUTHORIZED and error.status):
            raise
    return Fate.REVOKED


def _token_of(cluster: Cluster) -> str:
    try:
        return kubeconfig.read(secret_store.get(cluster.kubeconfig_reference)).token
    except secret_store.SecretUnreadable as error:
        raise Unavailable(error.message) from None
    except Rejected:
        return ""


def _is_from_our_secret(token: str) -> bool:
    """A service account's lasting token is a JWT that names its Secret."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        origin = [claims[f"kubernetes.io/serviceaccount/{name}"] for name in ("namespace", "secret.name")]
    except (ValueError, LookupError, TypeError):
        return False
    return origin == [NAMESPACE, SECRET]
