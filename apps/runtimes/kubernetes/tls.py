"""The certificate that an admin has provided for the session domain."""

import base64
from datetime import UTC, datetime

from cryptography import x509

from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.manifests import OWNER_LABEL
from apps.runtimes.kubernetes.objects import Json

GATEWAY_NAMESPACE = "gshare-gateway"
COPY = "gshare-sessions-tls"  # The chart has this name too.


def find_secret(client: Client, tls_secret: str) -> Json | None:
    namespace, _, name = tls_secret.partition("/")
    return client.find(objects.SECRETS, name, namespace=namespace)


def name_in(namespace: str, tls_secret: str) -> str:
    """An Ingress or a pod can name only a Secret in its own namespace, so any other needs a copy."""
    home, _, name = tls_secret.partition("/")
    return name if home == namespace else COPY


def copy_for(client: Client, tls_secret: str, namespace: str, *, owner: str) -> Json | None:
    """None if the namespace needs no copy, or there is no original."""
    if not tls_secret or tls_secret.startswith(f"{namespace}/") or not (original := find_secret(client, tls_secret)):
        return None
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": COPY, "namespace": namespace, "labels": {OWNER_LABEL: owner}},
        "type": "kubernetes.io/tls",
        "data": {key: original.get("data", {}).get(key, "") for key in ("tls.crt", "tls.key")},
    }


def problem_with(secret: Json | None, config: ClusterConfig) -> str:
    """Say why browsers would not accept the secret's certificate for a session, or "" if they would."""
    name = config.tls_secret
    if secret is None:
        return f"There is no secret {name}. Create it with `kubectl create secret tls`, or clear that setting."
    certificate = _certificate(secret)
    if certificate is None:
        return f"{name} needs a PEM certificate in tls.crt and its key in tls.key. Use `kubectl create secret tls`."
    host = config.session_domain.lower().partition(":")[0]
    names = _names(certificate)
    if not names & {host, f"*.{host.partition('.')[2]}"}:
        covered = ", ".join(sorted(names)) or "no name"
        return f"The certificate in {name} covers {covered}. Replace it with one for {host}."
    if certificate.not_valid_after_utc < datetime.now(UTC):
        return f"The certificate in {name} expired on {certificate.not_valid_after_utc:%Y-%m-%d}. Renew it."
    return ""


def _certificate(secret: Json) -> x509.Certificate | None:
    data = secret.get("data", {})
    if not data.get("tls.key"):
        return None
    try:
        return x509.load_pem_x509_certificates(base64.b64decode(data.get("tls.crt", "")))[0]
    except (ValueError, x509.InvalidVersion):
        return None


def _names(certificate: x509.Certificate) -> set[str]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (x509.ExtensionNotFound, ValueError):
        return set()  # Browsers do not fall back on the common name.
    return {str(name.value).lower() for name in names if isinstance(name, x509.DNSName | x509.IPAddress)}
