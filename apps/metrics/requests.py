"""What is asked of a Prometheus."""

from collections.abc import Sequence
from dataclasses import dataclass

from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS

FEDERATE = "/federate"
BUILD_INFO = "/api/v1/status/buildinfo"
MAX_REPLY_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Request:
    path: str  # As in /api/v1/query.
    form: Sequence[tuple[str, str]] = ()
    seconds: float = REQUEST_TIMEOUT_SECONDS  # For all replicas together.
    max_bytes: int = MAX_REPLY_BYTES
    may_stay_packed: bool = False  # Whether the answer may be a `http.PackedReply`.
    is_own: bool = False  # gShare's own queries are few, so each is a GET that no hung resolver can hold up.
