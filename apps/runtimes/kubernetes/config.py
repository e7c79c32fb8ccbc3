from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network

Range = IPv4Network | IPv6Network

TRUSTED_FILE = "/dev/shm/.gshare-ca.pem"  # noqa: S108 - `session_files/trust` writes it, and the pod has one user
SCRATCH_GIB = 30  # What a pod may write to its node's disk. Installing PyTorch passes about 10 GiB through /tmp.

_NEVER_PROXIED = ("localhost", "127.0.0.1", "::1", ".svc", ".cluster.local")
_TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("GIT_SSL_CAINFO", "CONDA_SSL_VERIFY", "NODE_EXTRA_CA_CERTS"),
)


@dataclass(frozen=True)
class SessionNetwork:
    """What sessions may reach, and the variables that lead their programs there."""

    only_internet: bool = False
    allowed_ranges: tuple[Range, ...] = ()
    blocked_ranges: tuple[Range, ...] = ()
    http_proxy: str = field(default="", repr=False)  # It may hold a password.
    no_proxy: tuple[str, ...] = ()
    ca_bundle: str = field(default="", repr=False)  # Certificates in PEM, trusted besides the image's own.
    control_plane_namespace: str = ""

    def environment(self, personal: Mapping[str, str]) -> dict[str, str]:
        """The site's variables, overridden by the person's."""
        variables = dict.fromkeys(_TRUST_VARIABLES, TRUSTED_FILE) if self.ca_bundle else {}
        if self.http_proxy:
            direct = ",".join(dict.fromkeys([*_NEVER_PROXIED, *self.no_proxy]))
            for name, ours in {
                "http_proxy": self.http_proxy,
                "https_proxy": self.http_proxy,
                "no_proxy": direct,
            }.items():
                # Programs disagree on which spelling wins, so a person who sets one has set both.
                variables[name] = variables[name.upper()] = personal.get(name, personal.get(name.upper(), ours))
        return variables | dict(personal)


OPEN = SessionNetwork()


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
