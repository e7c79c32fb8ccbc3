"""What an admin is told is left in a cluster after deregistering it."""

from dataclasses import dataclass

from apps.core.wording import listed
from apps.fleet.models import Cluster
from apps.fleet.services.revocation import ACCOUNT, NAMESPACE, SECRET, Fate

_BY_HAND = f"kubectl -n {NAMESPACE} delete serviceaccount {ACCOUNT}"
_OF_THE_CREDENTIAL = {
    Fate.REVOKED: f"Its credential is revoked: the Secret {NAMESPACE}/{SECRET} is gone.",
    Fate.PENDING: "Its credential still works. gShare tries for a day to delete the last files there and then to "
    f"revoke it, and tells the super_admins what remains. To revoke it now, leaving those files: {_BY_HAND}",
    Fate.UNREACHED: "Its credential could not be revoked, so it still works if the cluster exists. "
    f"gShare has erased its own copy, but older backups hold it. To revoke it: {_BY_HAND}",
    Fate.NOT_OURS: "Its credential still works, since attach_cluster did not make it. gShare has erased its own "
    "copy, but older backups hold it, so revoke it where it was issued.",
    Fate.THE_CHARTS: "Its credential still works, since it belongs to the Helm release. "
    "To revoke it, upgrade the chart with bootstrapLocalCluster=false.",
    Fate.IN_USE_AGAIN: "Its credential was kept, because the cluster has been registered again with it.",
}


@dataclass(frozen=True)
class Remains:
    credential: Fate
    lines: list[str]


def remains_of(cluster: Cluster, credential: Fate, *, abandoned: list[str]) -> Remains:
    lines = [_OF_THE_CREDENTIAL[credential]]
    if abandoned:
        lines.append(f"The files of these could not be deleted, and remain: {listed(abandoned)}.")
    if credential in (Fate.PENDING, Fate.IN_USE_AGAIN):
        return Remains(credential, lines)
    if namespaces := sorted(set(cluster.sessions.exclude(namespace="").values_list("namespace", flat=True))):
        lines.append(f"The groups' namespaces remain, with any copy of the TLS secret: {listed(namespaces)}.")
    if credential != Fate.THE_CHARTS:
        lines += [
            "Whatever attach_cluster installed remains: add-ons, the operator and the agent, whose tokens gShare now "
            "refuses, and the service account with its role. To remove all but the add-ons:",
            _BY_HAND,
            "kubectl delete --ignore-not-found clusterroles,clusterrolebindings gshare gshare-operator",
            "kubectl delete --ignore-not-found -n kube-node-lease roles,rolebindings gshare-operator",
            "kubectl delete --ignore-not-found namespaces gshare-operator gshare-agent",
        ]
    return Remains(credential, lines)
