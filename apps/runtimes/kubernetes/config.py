from dataclasses import dataclass, field

from apps.runtimes.kubernetes.network import OPEN, SessionNetwork


@dataclass(frozen=True)
class ClusterConfig:
    kubeconfig: str = field(repr=False)  # The text that `kubeconfig.rebuild` returned.
    # "host[:port]" puts sessions under /s/<session>/; "*.domain[:port]" gives each a host of its own.
    session_domain: str
    session_scheme: str  # "http" or "https"
    ingress_class: str = ""  # Empty is the cluster's default.
    storage_class: str = ""  # Empty is the cluster's default.
    runtime_class: str = ""  # For sessions with a GPU. Empty is none.
    # Who may connect to sessions. With no ingress namespace, every namespace but a tenant's may.
    ingress_namespace: str = ""
    control_plane_namespace: str = ""
    # Marks this installation's pods. Those of any other gShare count as foreign and are never touched.
    owner: str = "gshare"
    node_selector: str = ""  # A label selector. Nodes that it does not match are left out.
    ingress_annotations: tuple[tuple[str, str], ...] = ()
    tls_secret: str = ""  # "namespace/name" of a wildcard certificate, copied to each tenant's namespace.
    tls_issuer: str = ""  # A cert-manager ClusterIssuer.
    gate: str = ""  # A `GateKind`, for the probe. Each workload's own is in its spec.
    hami_monitor_url: str = ""  # Empty is wherever HAMi's chart put it.
    network: SessionNetwork = OPEN
