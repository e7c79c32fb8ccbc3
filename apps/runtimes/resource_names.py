"""The names of Kubernetes' extended resources, such as amd.com/nic."""

import re

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
# A quota puts "requests." before the domain, and the whole must still fit in 253 characters.
_NAME = re.compile(rf"(?=[^/]{{1,244}}/){_LABEL}(\.{_LABEL})*/[A-Za-z0-9]([-\w.]{{0,61}}[A-Za-z0-9])?", re.ASCII)
_GPU_PREFIXES = ("nvidia.com/gpu", "nvidia.com/mig-", "nvidia.com/priority")


def is_extended(name: str) -> bool:
    """Whether Kubernetes would take it from a device plugin, and in a pod."""
    return bool(_NAME.fullmatch(name)) and "kubernetes.io/" not in name and not name.startswith("requests.")


def is_for_cards(name: str) -> bool:
    """Cards are placed and billed one by one, so nothing else may ask for or offer these."""
    return name.startswith(_GPU_PREFIXES)
