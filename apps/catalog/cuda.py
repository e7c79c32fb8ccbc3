"""Which images can drive which cards."""

import re

from apps.catalog.models import Image, Offering

# The first CUDA release that can build for each family of data-centre cards.
_FIRST_RELEASE = {
    "12.8": {"B100", "B200", "GB200"},
    "11.8": {"H100", "H200", "H800", "GH200", "L4", "L40", "L40S"},
    "11.1": {"A10", "A10G", "A16", "A40"},
    "11.0": {"A100", "A30", "A800"},
    "10.0": {"T4"},
    "9.0": {"V100"},
}


def first_release_for(gpu_model: str) -> str:
    words = set(re.split(r"[\s-]+", gpu_model.upper()))
    return next((version for version, models in _FIRST_RELEASE.items() if words & models), "")


def major(version: str) -> int | None:
    return _parsed(version)[0] if version else None


def is_too_old(image: Image, offering: Offering) -> bool:
    if not (image.cuda_version and offering.min_cuda_version):
        return False
    return _parsed(image.cuda_version) < _parsed(offering.min_cuda_version)


def _parsed(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))
