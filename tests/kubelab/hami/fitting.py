"""Which cards of a node a pod gets, or why it gets none. Pure, so that tests can ask it without a cluster."""

import json
from collections import Counter
from dataclasses import dataclass

from tests.kubelab.api import annotations

REGISTER = "hami.io/node-nvidia-register"
CORDON = "hami.io/device-cordon"
NODE = "hami.io/vgpu-node"
ALLOCATED = "hami.io/vgpu-devices-allocated"
TO_ALLOCATE = "hami.io/vgpu-devices-to-allocate"
SLOTS = "nvidia.com/gpu"
UNREGISTERED = "node unregistered"


class Unfit(Exception):
    """With HAMi's words for it, such as "1/2 CardInsufficientMemory, 1/2 CardUuidMismatch"."""


@dataclass
class _Card:
    facts: dict
    is_cordoned: bool
    slots: int = 0
    memory: int = 0
    cores: int = 0

    def take(self, memory, cores):
        self.slots, self.memory, self.cores = self.slots + 1, self.memory + memory, self.cores + cores


def fit(pod, node, other_pods):
    """Return the value of the pod's `ALLOCATED` annotation, or raise `Unfit`."""
    cards = _cards(node, other_pods)
    # Init containers hold the first positions. The stand-in gives them no cards.
    segments = ["" for _ in pod["spec"].get("initContainers", [])]
    for container in pod["spec"]["containers"]:
        limits = container.get("resources", {}).get("limits", {})
        asked = {name: _number(text) for name, text in limits.items() if name.startswith(SLOTS)}
        segments.append(_choose(cards, asked, annotations(pod)) if asked.get(SLOTS) else "")
    return "".join(f"{segment};" for segment in segments)


def _cards(node, pods):
    notes, name = annotations(node), node["metadata"]["name"]
    if REGISTER not in notes or node["status"].get("allocatable", {}).get(SLOTS, "0") == "0":
        raise Unfit(UNREGISTERED)
    cordoned = _listed(notes, CORDON)
    cards = {facts["id"]: _Card(facts, facts["id"] in cordoned) for facts in json.loads(notes[REGISTER])}
    for pod in pods:
        # From the moment that a pod is fitted, bound or not, and while it is being deleted too.
        if annotations(pod).get(NODE) == name and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed"):
            for entry in filter(None, annotations(pod).get(ALLOCATED, "").replace(";", "").split(":")):
                uuid, _, memory, cores = entry.split(",")
                if uuid in cards:
                    cards[uuid].take(int(memory), int(cores))
    return list(cards.values())


def _choose(cards, asked, notes):
    count, cores = asked[SLOTS], min(asked.get("nvidia.com/gpucores", 0), 100)
    if count > len(cards):
        raise Unfit("NodeInsufficientDevice")
    percent = min(asked.get("nvidia.com/gpumem-percentage") or 100, 100)
    chosen, objections = [], Counter()
    for card in sorted(cards, key=lambda card: (card.slots, card.memory)):  # The default policy spreads.
        memory = asked.get("nvidia.com/gpumem") or card.facts["devmem"] * percent // 100
        if objection := _objection(card, memory, cores, notes):
            objections[objection] += 1
            continue
        card.take(memory, cores)
        chosen.append(f"{card.facts['id']},NVIDIA,{memory},{cores}:")
        if len(chosen) == count:
            return "".join(chosen)
    if chosen:
        objections["AllocatedCardsInsufficientRequest"] = len(chosen)
    raise Unfit(", ".join(sorted(f"{times}/{len(cards)} {what}" for what, times in objections.items())))


def _objection(card, memory, cores, notes):
    """The first that applies, in HAMi's order. The card's totals are as registered, and so already scaled."""
    uuid, all_cores = card.facts["id"], card.facts["devcore"]
    wanted, unwanted = _listed(notes, "nvidia.com/use-gpuuuid"), _listed(notes, "nvidia.com/nouse-gpuuuid")
    objections = {
        "CardNotHealth": not card.facts.get("health"),
        "CardCordoned": card.is_cordoned,
        "CardUuidMismatch": (wanted and uuid not in wanted) or uuid in unwanted,
        "CardTimeSlicingExhausted": card.slots >= card.facts["count"],
        "CardInsufficientMemory": card.memory + memory > card.facts["devmem"],
        "CardInsufficientCore": card.cores + cores > all_cores,
        "ExclusiveDeviceAllocateConflict": cores == all_cores == 100 and card.slots,
        "CardComputeUnitsExhausted": cores == 0 and card.cores == all_cores,
    }
    return next((name for name, applies in objections.items() if applies), "")


def _listed(notes, key):
    return {each.strip() for each in notes.get(key, "").split(",")} - {""}


def _number(quantity):
    return int(quantity.replace("k", "000"))  # The API server shortens round thousands.
