"""Running a command in a session's pod, as `kubectl exec` does.

It goes by way of the kubelet, so no NetworkPolicy stands in its way.
"""

import time
from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import urlencode

from apps.core import parallel
from apps.runtimes.kubernetes import manifests, objects
from apps.runtimes.kubernetes.client import ApiError, Client, NotAllowed
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, RuntimeFailure, Unavailable
from apps.runtimes.usage import PodName

_SUBPROTOCOL = "v4.channel.k8s.io"
_STDIN, _STDOUT, _EXIT_STATUS = b"\0", b"\1", b"\3"  # A message's first byte names its stream.
_MAX_OUTPUT_BYTES = 64 * 1024


def output_of(
    client: Client, pod: PodName, command: Sequence[str], *, stdin: bytes, seconds: float = REQUEST_TIMEOUT_SECONDS
) -> bytes:
    """Return what the command printed, however it ended. Its standard input is never closed."""
    query = urlencode({"container": manifests.CONTAINER, "stdin": 1, "stdout": 1, "command": command}, doseq=True)
    path = f"{objects.PODS.path(pod.name, namespace=pod.namespace)}/exec?{query}"
    deadline = time.monotonic() + seconds

    def converse() -> bytes:
        output = b""
        with client.websocket(path, _SUBPROTOCOL) as socket:
            socket.send_binary(_STDIN + stdin)
            while (message := socket.recv()) and isinstance(message, bytes) and not message.startswith(_EXIT_STATUS):
                if message.startswith(_STDOUT):
                    output += message[1:]
                if len(output) > _MAX_OUTPUT_BYTES or time.monotonic() > deadline:
                    raise Unavailable("The command in the session's pod would not stop printing.")
        return output

    try:
        return parallel.ask_one(converse, seconds=seconds)
    except ApiError as error:
        if error.code == HTTPStatus.FORBIDDEN and "cannot" in error.detail:  # RBAC's word, and not a webhook's.
            raise NotAllowed("get and create pods/exec") from None
        raise
    except RuntimeFailure:
        raise
    except parallel.CallFailed as late:
        raise Unavailable(str(late)) from None


def can_run_in(client: Client, pod: PodName, *, seconds: float) -> bool:
    """Only a container that is running can print anything."""
    try:
        return bool(output_of(client, pod, ["sh", "-c", "echo"], stdin=b"", seconds=seconds))
    except Unavailable:
        return False
