"""Which images can drive which cards."""

import re

from apps.catalog.models import Image, Offering

# The first CUDA release that can build for each family of cards, as patterns of whole words in a model's name.
# The first that matches counts: an RTX 6000 is Turing, unless it is called Ada or Blackwell.
_FIRST_RELEASE = {
    "12.9": "G?B300|GB10",
    "12.8": r"B100|G?B200|BLACKWELL|RTX PRO \d+|RTX 50[5-9]0D?|RTX 6000D",
    "11.8": r"H20|H100|G?H200|H800|L2|L4|L20|L40[GS]?|ADA|RTX 40[5-9]0D?",
    "11.1": r"A2|A10[GM]?|A16|A40|RTX A\d+|RTX 30[5-9]0",
    "11.0": "A100X?|A30X?|A800",
    "10.0": "T4G?|RTX 20[6-8]0|GTX 16[3-6]0|TITAN RTX|QUADRO RTX",
    "9.0": "V100S?|GV100|TITAN V",
    "8.0": "P4|P40|G?P100|GTX 10[5-8]0|TITAN XP",
}
_DROPPED_BY_CUDA_13 = {"8.0", "9.0"}  # Pascal and Volta.


def first_release_for(gpu_model: str) -> str:
    name = re.sub(r"[\s_-]+", " ", gpu_model.upper())
    return next((version for version, models in _FIRST_RELEASE.items() if re.search(rf"\b({models})\b", name)), "")


def major(version: str) -> int | None:
    return _parsed(version)[0] if version else None


def unmet_need(image: Image, offering: Offering) -> str:
    """The CUDA that the card needs, as in "12.8 or later", if the image has another. Otherwise empty."""
    if not image.cuda_version:
        return ""
    if offering.min_cuda_version and _parsed(image.cuda_version) < _parsed(offering.min_cuda_version):
        return f"{offering.min_cuda_version} or later"
    if _parsed(image.cuda_version) >= (13,) and first_release_for(offering.gpu_model) in _DROPPED_BY_CUDA_13:
        return "a version before 13"
    return ""


def _parsed(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))
