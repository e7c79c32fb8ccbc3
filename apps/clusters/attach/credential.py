"""The service account through which gShare uses a cluster."""

import time
from dataclasses import replace
from pathlib import Path

import yaml

from apps.clusters.attach import manifests
from apps.clusters.attach.errors import CannotAttach
from apps.fleet.services.revocation import ACCOUNT, NAMESPACE, SECRET
from apps.runtimes.kubernetes import kubeconfig
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.kubeconfig import Connection
from apps.runtimes.kubernetes.objects import Json, Resource

_ACCOUNTS = Resource("v1", "serviceaccounts")
_LABELS = {"app.kubernetes.io/part-of": "gshare"}
_TOKEN_SECONDS = 30


def manifests_from(deploy: Path) -> list[Json]:
    role = yaml.safe_load((deploy / "helm/gshare/files/role.yaml").read_text())
    return [
        # With no field of ours in it, Kubernetes would rewrite it at the second apply.
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": _LABELS}},
        {
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"name": ACCOUNT, "namespace": NAMESPACE},
            "automountServiceAccountToken": False,
        },
        role,
        {
            "apiVersion": role["apiVersion"],
            "kind": "ClusterRoleBinding",
            "metadata": role["metadata"],
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", **role["metadata"]},
            "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": NAMESPACE}],
        },
        # Unlike a requested token, this one does not expire. It is the same for as long as the account is.
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "kubernetes.io/service-account-token",
            "metadata": {
                "name": SECRET,
                "namespace": NAMESPACE,
                "annotations": {"kubernetes.io/service-account.name": ACCOUNT},
            },
        },
    ]


def drop_revoked_account(client: Client) -> None:
    """A new Secret for the same account would hold the same token, and so bring a revoked one back to life."""
    account = client.find(_ACCOUNTS, ACCOUNT, namespace=NAMESPACE) or {}
    has_had_a_secret = account.get("automountServiceAccountToken") is False  # One made by hand does not say.
    if has_had_a_secret and not find_token(client):
        client.delete(_ACCOUNTS, ACCOUNT, namespace=NAMESPACE)


def find_token(client: Client) -> str:
    return manifests.read_secret(client, NAMESPACE, SECRET).get("token", "")


def await_token(client: Client) -> str:
    deadline = time.monotonic() + _TOKEN_SECONDS
    while not (token := find_token(client)):
        if time.monotonic() > deadline:
            raise CannotAttach(
                f"Kubernetes has put no token in the Secret {NAMESPACE}/{SECRET}. Check its controller manager."
            )
        time.sleep(0.2)
    return token


def with_token(route: Connection, token: str) -> str:
    """A kubeconfig that goes the same way, with nothing of the administrator's identity."""
    return kubeconfig.write(replace(route, token=token, client_certificate="", client_key=""))


def from_mounted_secret(folder: Path, server: str) -> str:
    try:
        authority, token = ((folder / name).read_text().strip() for name in ("ca.crt", "token"))
    except (OSError, UnicodeError):
        raise CannotAttach(f"{folder} must hold a service account's token and ca.crt.") from None
    return kubeconfig.write(Connection(server, "", authority, "", token, "", ""))
