"""What HAMi writes on nodes and pods, and how a pod asks it for particular cards."""

import json
import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from apps.runtimes.kubernetes.objects import Json, annotation, dns_label, name_of, quantity
from apps.runtimes.protocol import GpuGrant, canonical_model

logger = logging.getLogger(__name__)

SCHEDULER = "hami-scheduler"
SLOTS = "nvidia.com/gpu"
REGISTER = "hami.io/node-nvidia-register"
OVERRIDES_FILE = "/overrideEnv"  # The library takes variables from it, over those of the pod.
_MEMORY = "nvidia.com/gpumem"
_MEMORY_PERCENT = "nvidia.com/gpumem-percentage"
_CORES = "nvidia.com/gpucores"
_PINNED = "nvidia.com/use-gpuuuid"
_CORDON = "hami.io/device-cordon"
_ALLOCATED = "hami.io/vgpu-devices-allocated"


@dataclass(frozen=True)
class Card:
    uuid: str
    index: int
    model: str
    memory_mib: int
    slots: int
    healthy: bool
    mode: str  # hami-core, mig or mps. HAMi 2.4 does not say.
    cores_percent: int

    @property
    def is_mig(self) -> bool:
        return self.mode == "mig"


@dataclass(frozen=True)
class Usage:
    """What pods have taken, by card UUID."""

    memory_mib: Counter[str] = field(default_factory=Counter)
    cores_percent: Counter[str] = field(default_factory=Counter)
    slots: Counter[str] = field(default_factory=Counter)

    def add(self, uuid: str, memory_mib: int, cores_percent: int) -> None:
        self.memory_mib[uuid] += memory_mib
        self.cores_percent[uuid] += cores_percent
        self.slots[uuid] += 1


def cards(node: Json) -> list[Card]:
    """List the node's cards. One whose annotation cannot be read has none, and spoils no other's."""
    register = annotation(node, REGISTER).strip()
    try:
        found = _from_json(register) if register.startswith("[") else _from_delimited(register)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        logger.warning("Cannot read %s on node %s: %.200r", REGISTER, name_of(node), register)
        return []
    return sorted(found, key=lambda card: card.index)


def is_displaced(node: Json, node_cards: list[Card]) -> bool:
    """Whether another device plugin has taken the resource's name. It would hand out cards whole, and any of them.

    HAMi's plugin offers every slot, and a failed card's slots stay in the node's capacity.
    """
    capacity = quantity(node["status"].get("capacity", {}).get(SLOTS, "0"))
    return 0 < capacity < sum(card.slots for card in node_cards if not card.is_mig)


def cordoned_uuids(node: Json) -> set[str]:
    return {uuid.strip() for uuid in annotation(node, _CORDON).split(",")}


def fenced_by(node: Json, owner: str) -> set[str]:
    return set(annotation(node, _fenced_key(owner)).split(",")) - {""}


def cordon_changes(node: Json, fenced: Collection[str], *, owner: str) -> dict[str, str | None]:
    """The annotations to change so that HAMi keeps everyone's new pods off these cards. None removes one.

    A second annotation remembers which entries are this installation's, so that a person's are never lifted.
    """
    ours_key, others = _fenced_key(owner), cordoned_uuids(node) - {"", *fenced_by(node, owner)}
    wanted = {_CORDON: others | set(fenced), ours_key: set(fenced) - others}
    listed = {_CORDON: cordoned_uuids(node), ours_key: fenced_by(node, owner)}
    return {key: ",".join(sorted(uuids)) or None for key, uuids in wanted.items() if uuids != listed[key] - {""}}


def usage(pods: list[Json], node_cards: list[Card]) -> Usage:
    total = Usage()
    for pod in pods:
        for entry in annotation(pod, _ALLOCATED).replace(";", ":").split(":"):
            # A pod's author can write anything here, so what is not an allocation is passed over.
            match entry.split(","):
                case [device, _vendor, memory, cores, *_] if _is_amount(memory) and _is_amount(cores):
                    total.add(device.partition("[")[0], int(memory), int(cores))  # MIG adds a bracketed slot.
    for pod in pods:
        if not annotation(pod, _ALLOCATED):
            _estimate(pod, node_cards, total)
    return total


def limits(grant: GpuGrant) -> dict[str, str]:
    """Name every resource, as HAMi's webhook, which fills in the gaps, is skipped whenever it is down."""
    # A percentage is of what HAMi has registered, which on a node that is scaled for parking is several cards' worth.
    memory_mib = grant.card_memory_mib if grant.memory_mib is None else grant.memory_mib
    memory = {_MEMORY: str(memory_mib)} if memory_mib else {_MEMORY_PERCENT: "100"}
    return {SLOTS: str(len(grant.uuids)), **memory, _CORES: str(grant.cores_percent)}


def variables(grant: GpuGrant | None, *, allow_bursts: bool = False) -> dict[str, str]:
    """What a container must say of its cards, because what it leaves unsaid is up to the image's ENV.

    Left out are those that HAMi's plugin sets, which beat the image's too: the cards, each one's memory limit, the
    compute limit of all, and the accounting file.
    """
    if grant is None:
        # CUDA images say "all". So does "none", to NVIDIA's container toolkit 1.18.0 and 1.18.1.
        return {"NVIDIA_VISIBLE_DEVICES": "void"}
    if grant.is_whole:
        return {"CUDA_DISABLE_CONTROL": "true"}  # There is nothing to limit, and NCCL can hang under the library.
    return {
        "CUDA_DISABLE_CONTROL": "false",
        # The default policy is meant to throttle under contention, and in HAMi 2.8.3 and 2.9.0 never does.
        "GPU_CORE_UTILIZATION_POLICY": "default" if allow_bursts else "force",
        **{f"CUDA_DEVICE_SM_LIMIT_{index}": str(grant.cores_percent) for index in range(len(grant.uuids))},
        # The rest are the library's own defaults.
        "CUDA_TASK_PRIORITY": "1",  # 0 would halt the neighbours.
        "CUDA_OVERSUBSCRIBE": "false",
        "ACTIVE_OOM_KILLER": "true",
        "CUDA_REDIRECT": "",
        "RECORD_KERNEL_INTERVAL": "1",
    }


def has_library(grant: GpuGrant | None) -> bool:
    """Whether HAMi's library is loaded into the container's programs."""
    return grant is not None and not grant.is_whole


def pinning(grant: GpuGrant) -> dict[str, str]:
    return {_PINNED: ",".join(grant.uuids)}


def _estimate(pod: Json, node_cards: list[Card], total: Usage) -> None:
    """Count a pod that HAMi did not place by its limits, on the cards it names or else the emptiest."""
    named = [card for card in node_cards if card.uuid in annotation(pod, _PINNED).split(",")]
    for container in pod["spec"]["containers"]:
        asked = {name: int(quantity(text)) for name, text in container.get("resources", {}).get("limits", {}).items()}
        for card in sorted(named or node_cards, key=lambda card: total.memory_mib[card.uuid])[: asked.get(SLOTS, 0)]:
            memory_mib = asked.get(_MEMORY) or card.memory_mib * asked.get(_MEMORY_PERCENT, 100) // 100
            total.add(card.uuid, min(memory_mib, card.memory_mib), min(asked.get(_CORES, 0), 100))


def _fenced_key(owner: str) -> str:
    return f"gshare.io/fenced.{dns_label(owner)}"


def _is_amount(text: str) -> bool:
    return text.isdecimal() and len(text) < 8


def _from_json(register: str) -> list[Card]:
    # HAMi 2.8 and later. Zero values are left out, so a card without "health" is unhealthy.
    return [
        Card(
            uuid=str(entry["id"]),
            index=int(entry.get("index", 0)),
            model=canonical_model(entry["type"]),
            memory_mib=int(entry["devmem"]),
            slots=int(entry.get("count", 0)),
            healthy=entry.get("health") is True,
            mode=str(entry.get("mode", "")),
            cores_percent=int(entry.get("devcore", 0)),
        )
        for entry in json.loads(register)
    ]


def _from_delimited(register: str) -> list[Card]:
    found = []
    for position, entry in enumerate(filter(None, register.split(":"))):
        uuid, slots, memory, cores, model, _numa, health, *newer = entry.split(",")
        index, mode = newer or (str(position), "")  # HAMi 2.5 added these two.
        found.append(
            Card(
                uuid=uuid,
                index=int(index),
                model=canonical_model(model),
                memory_mib=int(memory),
                slots=int(slots),
                healthy=health == "true",
                mode=mode,
                cores_percent=int(cores),
            )
        )
    return found
