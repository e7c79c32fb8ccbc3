"""Bringing a pod from before the gateway behind it, without touching its programs."""

import json
from dataclasses import asdict
from http import HTTPStatus

from apps.runtimes import relay
from apps.runtimes.kubernetes import container, execution, manifests, objects
from apps.runtimes.kubernetes.client import ApiError, Client, NotAllowed
from apps.runtimes.protocol import Unavailable, WorkloadRef
from apps.runtimes.relay import RelayLock

_TLS_COPY = "gshare-tls"
_STARTED, _NO_PYTHON = "started", "no python"
# Everything else comes on standard input, which keeps it out of `ps` and of the API server's audit log.
_PYTHON = ["python3", "-I", "-c", "given = __import__('json').loads(input()); exec(given['source'])", "gshare-relay"]
_IF_PYTHON = f'if {container.HAS_PYTHON}; then exec "$@"; fi; echo {_NO_PYTHON}'
_DETACH = f"""
import errno, resource

try:
    listener = listen(given["port"])
except OSError as error:  # An earlier attempt got this far.
    print({_STARTED!r} if error.errno == errno.EADDRINUSE else error)
    raise SystemExit
if os.fork():
    print({_STARTED!r})
    raise SystemExit
os.setsid()
os.chdir("/")
for stream in (0, 1, 2):
    os.dup2(os.open(os.devnull, os.O_RDWR), stream)
hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65536), hard))
for name in ("GSHARE_SUPERVISOR", "GSHARE_PROBE", "GSHARE_REQUIRED_PROGRAMS"):
    os.environ.pop(name, None)
environment = dict(os.environ, PATH=os.pathsep.join([str(Path.home() / ".local/bin"), *os.get_exec_path()]))
Relay(**given["lock"], environment=environment, app_port=lambda: given["app_port"]).serve(listener)
"""


def start_relay(client: Client, ref: WorkloadRef, lock: RelayLock, *, is_job: bool) -> None:
    """A job whose image has no Python stays without one, as a new job would."""
    given = {
        "source": relay.SOURCE + _DETACH,
        "lock": asdict(lock),
        "port": relay.PORT,
        "app_port": None if is_job else container.PORT,
    }
    command = ["sh", "-c", _IF_PYTHON, "sh", *_PYTHON] if is_job else _PYTHON
    printed = execution.output_of(client, ref.pod, command, stdin=f"{json.dumps(given)}\n".encode())
    if printed.decode(errors="replace").strip() not in (_STARTED, _NO_PYTHON):
        raise Unavailable(f"The relay did not start in the pod, which printed {printed[:200]!r}.")


def remove_route(client: Client, ref: WorkloadRef, *, if_allowed: bool = False) -> None:
    """The run's own Ingress would win over the gateway's wildcard. A Middleware goes with its Service."""
    for resource in (objects.INGRESSES, objects.SERVICES):
        try:
            client.delete(resource, manifests.run_name(ref), namespace=ref.workspace.namespace)
        except ApiError as error:
            if error.code != HTTPStatus.FORBIDDEN:
                raise
            if not if_allowed:
                raise NotAllowed(f"delete {resource.plural}") from None


def remove_tls_copy(client: Client, namespace: str) -> None:
    client.delete(objects.SECRETS, _TLS_COPY, namespace=namespace)
