"""Turn a kubeconfig that someone uploaded into one that is safe to keep and use.

A kubeconfig can name programs to run and local files to send to its server. So only the keys that
`Connection` holds are copied, and the original never reaches a Kubernetes library.
"""

import base64
import json
import re
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from apps.core.text import Unparsable, decode, parse_json_or_yaml
from apps.runtimes.protocol import Rejected

MAX_KUBECONFIG_BYTES = 1024 * 1024

_EXPORT = "Export a self-contained one with `kubectl config view --minify --flatten`."
_USE_A_SERVICE_ACCOUNT = (
    "Make the service account in docs/operate/clusters.md, then write a usable gshare.yaml with "
    "`kubectl config view --minify --flatten > gshare.yaml && "
    "kubectl --kubeconfig gshare.yaml config set-credentials gshare "
    '--token="$(kubectl create token gshare -n gshare --duration=8760h)" && '
    "kubectl --kubeconfig gshare.yaml config set-context --current --user=gshare`."
)
_REFUSED_KEYS = {
    "exec": f"it runs a program. {_USE_A_SERVICE_ACCOUNT}",
    "auth-provider": f"it runs a plugin. {_USE_A_SERVICE_ACCOUNT}",
    "tokenFile": f"it names a local file. {_USE_A_SERVICE_ACCOUNT}",
    # Dropping this one silently would leave gShare with more rights than it was meant to have.
    "as": f"it impersonates another user. {_USE_A_SERVICE_ACCOUNT}",
    "certificate-authority": f"it names a local file. {_EXPORT}",
    "client-certificate": f"it names a local file. {_EXPORT}",
    "client-key": f"it names a local file. {_EXPORT}",
}
_MASKS = ("REDACTED", "DATA+OMITTED")  # What `kubectl config view` prints in place of a secret.
_NOTHING = (None, "", "null", "~")
_VISIBLE_ASCII = re.compile(r"[!-~]*")

_Section = dict[str, Any]


@dataclass(frozen=True)
class Kubeconfig:
    server: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Connection:
    """How to reach one API server. Certificates and keys are PEM; what is absent is empty."""

    server: str
    tls_server_name: str
    certificate_authority: str = field(repr=False)
    proxy_url: str = field(repr=False)
    token: str = field(repr=False)
    client_certificate: str = field(repr=False)
    client_key: str = field(repr=False)


def rebuild(raw: str | bytes, *, context: str = "", server: str = "") -> Kubeconfig:
    """Keep only what is needed to reach the chosen context, by default the current one.

    `server` replaces the address that the kubeconfig gives.
    """
    connection = read(raw, context=context)
    if server:
        connection = replace(connection, server=_server({"server": server}))
    return Kubeconfig(server=connection.server, text=write(connection))


def read(raw: str | bytes, *, context: str = "") -> Connection:
    data = raw.encode(errors="replace") if isinstance(raw, str) else raw
    if len(data) > MAX_KUBECONFIG_BYTES:
        raise Rejected(f"The kubeconfig is larger than {MAX_KUBECONFIG_BYTES // 1024} KiB. {_EXPORT}")
    document = _parse(decode(data))
    chosen = _choose_context(document, context)
    cluster = _referenced(document, chosen, "cluster")
    user = _referenced(document, chosen, "user")
    _refuse_unsafe_keys(cluster | user)
    connection = Connection(
        server=_server(cluster),
        tls_server_name=_word(cluster, "tls-server-name"),
        certificate_authority=_certificates(cluster, "certificate-authority-data"),
        proxy_url=_url(cluster, "proxy-url", schemes=("http", "https")),
        token=_word(user, "token"),
        client_certificate=_certificates(user, "client-certificate-data"),
        client_key=_pem(user, "client-key-data"),
    )
    if connection.client_certificate or connection.client_key:
        _check_key_pair(connection)
    elif not connection.token:
        raise Rejected(f"The kubeconfig's user has neither a token nor a client certificate. {_USE_A_SERVICE_ACCOUNT}")
    return connection


def write(connection: Connection) -> str:
    cluster = {
        "server": connection.server,
        "tls-server-name": connection.tls_server_name,
        "certificate-authority-data": _base64(connection.certificate_authority),
        "proxy-url": connection.proxy_url,
    }
    user = {
        "token": connection.token,
        "client-certificate-data": _base64(connection.client_certificate),
        "client-key-data": _base64(connection.client_key),
    }
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "gshare",
        "contexts": [{"name": "gshare", "context": {"cluster": "gshare", "user": "gshare"}}],
        "clusters": [{"name": "gshare", "cluster": {key: text for key, text in cluster.items() if text}}],
        "users": [{"name": "gshare", "user": {key: text for key, text in user.items() if text}}],
    }
    return json.dumps(document)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _parse(text: str) -> _Section:
    try:
        document, *others = parse_json_or_yaml(text) or [None]
    except Unparsable as place:
        raise Rejected(f"The kubeconfig is not valid YAML or JSON{place}. {_EXPORT}") from None
    if others:
        raise Rejected(f"The kubeconfig is not valid YAML or JSON: it has several documents. {_EXPORT}")
    if not isinstance(document, dict) or not _entries(document, "context"):
        raise Rejected(f"This is not a kubeconfig, or it has no contexts. {_EXPORT}")
    return document


def _entries(document: _Section, kind: str) -> dict[str, _Section]:
    """Index the list of contexts, clusters or users by name."""
    listed = document.get(f"{kind}s")
    entries: dict[str, _Section] = {}
    for entry in listed if isinstance(listed, list) else []:
        if isinstance(entry, dict) and isinstance(entry.get(kind), dict):
            name = _text(entry, "name")
            if name in entries:
                raise Rejected(f"The kubeconfig has two {kind}s with the same name. {_EXPORT}")
            entries[name] = entry[kind]
    return entries


def _choose_context(document: _Section, wanted: str) -> _Section:
    contexts = _entries(document, "context")
    name = wanted or _text(document, "current-context")
    if name in contexts:
        return contexts[name]
    if not name and len(contexts) == 1:
        return next(iter(contexts.values()))
    problem = "no context of that name" if wanted else "no usable current context"
    raise Rejected(f"The kubeconfig has {problem}. Choose one of: {', '.join(sorted(contexts))}.")


def _referenced(document: _Section, context: _Section, kind: str) -> _Section:
    entry = _entries(document, kind).get(_text(context, kind))
    if entry is None:
        raise Rejected(f"The kubeconfig does not define the {kind} that its context names. {_EXPORT}")
    return entry


def _refuse_unsafe_keys(section: _Section) -> None:
    for key, why in _REFUSED_KEYS.items():
        if section.get(key) not in _NOTHING:
            raise Rejected(f"gShare does not accept `{key}` in a kubeconfig, because {why}")
    if section.get("insecure-skip-tls-verify") in (True, "true", "True", "TRUE", "yes"):
        raise Rejected(
            "gShare does not accept `insecure-skip-tls-verify` in a kubeconfig, because anyone on the "
            "network could take the credential. Add the cluster's CA with `kubectl config set-cluster NAME "
            "--certificate-authority=FILE --embed-certs`, and `--tls-server-name` if its certificate lacks "
            "this address."
        )


def _text(section: _Section, key: str) -> str:
    value = section.get(key)
    if value in _NOTHING:
        return ""
    if not isinstance(value, str):
        raise Rejected(f"The kubeconfig's `{key}` must be text.")
    if value in _MASKS:
        raise Rejected(f"The kubeconfig's `{key}` was masked by kubectl. {_EXPORT}")
    return value.strip()


def _word(section: _Section, key: str) -> str:
    word = _text(section, key)
    if not _VISIBLE_ASCII.fullmatch(word):
        raise Rejected(f"The kubeconfig's `{key}` has a space, a line break or a non-ASCII character in it.")
    return word


def _server(cluster: _Section) -> str:
    server = _url(cluster, "server", schemes=("https",))
    if not server:
        raise Rejected(f"The kubeconfig's cluster has no `server`. {_EXPORT}")
    if "@" in urlsplit(server).netloc:
        raise Rejected("The kubeconfig's `server` must not hold a user name or password.")
    return server


def _url(section: _Section, key: str, *, schemes: tuple[str, ...]) -> str:
    url = _word(section, key).rstrip("/")
    if url and not _is_base_url(url, schemes):
        forms = " or ".join(f"{scheme}://host[:port]" for scheme in schemes)
        raise Rejected(f"The kubeconfig's `{key}` must look like {forms}.")
    return url


def _is_base_url(url: str, schemes: tuple[str, ...]) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_address and parts.scheme in schemes and "?" not in url and "#" not in url


def _pem(section: _Section, key: str) -> str:
    try:
        return base64.b64decode("".join(_text(section, key).split()), validate=True).decode("ascii")
    except ValueError:
        raise Rejected(f"The kubeconfig's `{key}` is not base64-encoded PEM. {_EXPORT}") from None


def _certificates(section: _Section, key: str) -> str:
    pem = _pem(section, key)
    if pem:
        try:
            x509.load_pem_x509_certificates(pem.encode())
        except (ValueError, x509.InvalidVersion):
            raise Rejected(f"The kubeconfig's `{key}` is not a PEM certificate. {_EXPORT}") from None
    return pem


def _check_key_pair(connection: Connection) -> None:
    try:
        key = load_pem_private_key(connection.client_key.encode(), password=None)
        certificate = x509.load_pem_x509_certificate(connection.client_certificate.encode())
        matches = certificate.public_key() == key.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        matches = False
    if not matches:
        raise Rejected(
            "The kubeconfig's `client-key-data` must be the unencrypted PEM key of its "
            f"`client-certificate-data`. {_EXPORT}"
        )
