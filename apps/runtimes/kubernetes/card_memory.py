"""How much memory a card really has. HAMi registers it multiplied by `deviceMemoryScaling`, and does not say so."""

import re

from apps.runtimes.kubernetes.hami import Card
from apps.runtimes.kubernetes.objects import Json, label

_DISCOVERED = "nvidia.com/gpu.memory"  # In MiB, from GPU Feature Discovery.
_SIZE_IN_NAME = re.compile(r"\b(\d+)GB\b", re.IGNORECASE)
# The GiB of cards whose names do not say, and that are sold in one size.
_GIB = {
    **dict.fromkeys(["T4", "A2", "A16", "RTX A4000"], 16),
    **dict.fromkeys(["A10", "A10G", "A30", "L4", "RTX A5000", "RTX 3090"], 24),
    "RTX 5090": 32,
    **dict.fromkeys(["A40", "L20", "L40", "L40S", "RTX A6000", "RTX 6000 ADA"], 48),
    "H100 PCIE": 80,
    "H100 NVL": 94,
    "RTX PRO 6000": 96,
    "H200": 141,
    "B200": 192,
}
_LEFT_BY_ECC = 15 / 16
_SLACK = 1.02  # Tools disagree by a little on what the driver keeps for itself.
_LEAST_OF_NOMINAL = 0.92


def scale(card: Card, node: Json, neighbours: list[Card]) -> int:
    """The whole number by which HAMi has scaled both its cores and its memory, as for parking, or else 1."""
    factor, rest = divmod(card.cores_percent, 100)
    if factor < 2 or rest:
        return 1
    most, _ = _known_mib(card, node, neighbours)
    return factor if not most or most * _LEAST_OF_NOMINAL <= card.memory_mib / factor <= most * _SLACK else 1


def real_mib(card: Card, node: Json, neighbours: list[Card]) -> int:
    """What HAMi registered, unless the card is known to have less. `neighbours` are all of the node's cards."""
    unscaled = card.memory_mib // scale(card, node, neighbours)
    most, certain = _known_mib(card, node, neighbours)
    return certain if most and unscaled > most * _SLACK else unscaled


def _known_mib(card: Card, node: Json, neighbours: list[Card]) -> tuple[int, int]:
    """The most that it can have, and the least. Zeros if nothing is known."""
    discovered = label(node, _DISCOVERED)
    # The label speaks of one model only, and under MIG of one slice.
    is_uniform = all(other.model == card.model and not other.is_mig for other in neighbours)
    if is_uniform and re.fullmatch(r"[1-9][0-9]{3,6}", discovered):
        return int(discovered), int(discovered)
    most = _nominal_gib(card.model) * 1024
    return most, int(most * _LEFT_BY_ECC)


def _nominal_gib(model: str) -> int:
    if "GH200" in model.upper():
        return 0  # The size in its name can be that of the CPU's memory.
    if named := _SIZE_IN_NAME.search(model):
        return int(named[1])
    words = f" {model.upper().replace('-', ' ')} "
    return next((gib for name, gib in _GIB.items() if f" {name} " in words), 0)
