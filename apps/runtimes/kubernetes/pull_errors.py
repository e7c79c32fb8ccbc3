"""Whether an image that could not be pulled may yet be. The kubelet tries every failure again, for ever."""

import re
from dataclasses import dataclass
from datetime import datetime

from apps.runtimes.kubernetes.objects import Json

_FINAL_REASONS = ("InvalidImageName", "ErrImageNeverPull", "SignatureValidationFailed")
_OTHER_REASONS = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")
_NAMES = re.compile(r"\S*/\S*")  # Of images and addresses, which can hold any word or number.
# These come first: some registries deny whoever asks too often, and a mirror's miss is listed beside the real error.
_PASSING = re.compile(
    r"too ?many ?requests|rate (limit|exceeded)|qps exceeded|quota exceeded|\b5\d\d [a-z]|timeout|connection re"
)
_FINAL = re.compile(
    r"not ?found|(manifest|name) unknown|does not exist|no such (host|tag|image)"
    r"|denied|unauthorized|forbidden|authorization failed|authentication required|no basic auth credentials"
    r"|invalid reference|no match for platform|no matching manifest|x509:|http response to https client"
)
# The kubelet and each layer of the container runtime put the image's name before the cause once more.
_WRAPPING = re.compile(
    r'(failed to (pull|pull and unpack|resolve) (image|reference)|back-off pulling image) "[^"]*": '
    r"|rpc error: code = \w+ desc = |ErrImagePull: ",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class PullError:
    message: str
    is_final: bool
    since: datetime | None  # Of the first failure. None without the pod's events.


def of(container: Json, events: list[Json]) -> PullError | None:
    """`container` is a container's status, and `events` are its pod's, oldest first."""
    waiting = container.get("state", {}).get("waiting", {})
    if (reason := waiting.get("reason")) not in (*_FINAL_REASONS, *_OTHER_REASONS):
        return None
    failures = [each for each in events if each.get("message", "").startswith(("Failed to pull", "Failed to inspect"))]
    # An older kubelet says only that it is backing off, and leaves the cause to an event.
    source = failures[-1] if failures and reason == "ImagePullBackOff" else waiting
    message = source.get("message") or reason
    words = _NAMES.sub("", message).replace(container["image"], "").lower()
    is_final = reason in _FINAL_REASONS or bool(_FINAL.search(words) and not _PASSING.search(words))
    times = [datetime.fromisoformat(each["firstTimestamp"]) for each in failures if each.get("firstTimestamp")]
    return PullError(_WRAPPING.sub("", message), is_final, min(times, default=None))
