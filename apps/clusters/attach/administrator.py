"""The kubeconfig of whoever runs the command.

Unlike one that is uploaded, it is trusted to name files and run plugins. It is used for the moment and never stored.
"""

from dataclasses import dataclass
from pathlib import Path

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigLoader

from apps.clusters.attach.errors import CannotAttach
from apps.core.text import decode
from apps.runtimes.kubernetes import kubeconfig
from apps.runtimes.kubernetes.kubeconfig import Connection


@dataclass(frozen=True)
class Administrator:
    kubeconfig: Path
    context: str = ""

    def sign_in(self) -> Connection:
        """Runs the kubeconfig's plugin, if it has one, so the credential is fresh."""
        loaded = self._load()
        if not loaded.verify_ssl:
            raise CannotAttach(
                "The kubeconfig has insecure-skip-tls-verify, so gShare could not tell the cluster from an impostor. "
                "Give it the cluster's CA with `kubectl config set-cluster NAME --certificate-authority=FILE`."
            )
        authorization = loaded.api_key.get("BearerToken", "")
        connection = Connection(
            server=loaded.host,
            tls_server_name=loaded.tls_server_name or "",
            certificate_authority=_text_of(loaded.ssl_ca_cert),
            proxy_url=loaded.proxy or "",
            token=authorization.removeprefix("Bearer ") if authorization.startswith("Bearer ") else "",
            client_certificate=_text_of(loaded.cert_file),
            client_key=_text_of(loaded.key_file),
        )
        if not (connection.token or connection.client_certificate):
            raise CannotAttach(
                "The kubeconfig yields neither a token nor a client certificate. If it runs a plugin, "
                "check that `kubectl get nodes` works with it on this machine."
            )
        return kubeconfig.read(kubeconfig.write(connection))

    def _load(self) -> Configuration:
        loaded = Configuration(proxy="")  # None would let the environment decide.
        try:
            document, folder = yaml.safe_load(_text_of(self.kubeconfig)), str(self.kubeconfig.absolute().parent)
            # It writes embedded keys to private files, which it removes when the process ends.
            KubeConfigLoader(document, self.context or None, config_base_path=folder).load_and_set(loaded)  # type: ignore[no-untyped-call]
        except yaml.MarkedYAMLError as error:
            place = f" near line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise CannotAttach(f"The kubeconfig cannot be used. It is not valid YAML{place}.") from None
        except (ConfigException, OSError, yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError):
            # The library's own messages quote entries of the file, with their secrets.
            context = f"the context {self.context}" if self.context else "a current context"
            raise CannotAttach(
                f"The kubeconfig cannot be used. It must be YAML with {context}, and any file that it names must "
                "exist. `kubectl config view --minify --flatten` exports such a one."
            ) from None
        return loaded


def _text_of(path: Path | str | None) -> str:
    return decode(Path(path).read_bytes()) if path else ""
