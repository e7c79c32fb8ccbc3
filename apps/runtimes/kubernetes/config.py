from dataclasses import dataclass, field

from apps.runtimes.egress import OPEN, SessionNetwork

SCRATCH_GIB = 30  # What a pod may write to its node's disk. Installing PyTorch passes about 10 GiB through /tmp.


@dataclass(frozen=True)
class ClusterConfig:
    kubeconfig: str = field(repr=False)  # The text that `kubeconfig.rebuild` returned.
    session_domain: str = ""  # Of the cluster's own gateway. This and the next two are only for the probe.
    session_scheme: str = "https"
    ingress_class: str = ""  # Empty is the cluster's default.
    has_gateway: bool = False  # Otherwise relays are reached by the API server's port forwarding.
    storage_class: str = ""  # Empty is the cluster's default.
    runtime_class: str = ""  # For sessions with a GPU. Empty is none.
    # Marks this installation's pods. Those of any other gShare count as foreign and are never touched.
    owner: str = "gshare"
    node_selector: str = ""  # A label selector. Nodes that it does not match are left out.
    tls_secret: str = ""  # "namespace/name" of the certificate for the session domain.
    hami_monitor_url: str = ""  # Empty is wherever HAMi's chart put it.
    allow_compute_bursts: bool = False  # A share may take compute that its neighbours leave unused.
    scratch_gib: int = SCRATCH_GIB
    network: SessionNetwork = OPEN
