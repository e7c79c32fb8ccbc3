"""What HAMi's device plugin does on a node: it registers the cards, and frees the lock once a pod has its own."""

import json
import uuid
from dataclasses import dataclass

from tests.kubelab.api import annotations, find, pod_path
from tests.kubelab.hami import node_lock
from tests.kubelab.hami.fitting import REGISTER, SLOTS, TO_ALLOCATE

SWITCHES, APPLIED = "kubelab.test/hami", "kubelab.test/hami-applied"
BIND_PHASE = "hami.io/bind-phase"
SPLITS, CARDS_PER_NODE = 10, 2
MODELS = [("NVIDIA H100 80GB HBM3", 81559), ("NVIDIA A100-SXM4-40GB", 40960)]


@dataclass(frozen=True)
class Switches:
    """A node's faults, which are JSON in its `SWITCHES` annotation. README.md explains each."""

    plugin: str = "up"  # Or "dead", or "foreign".
    memory_scaling: float = 1
    core_scaling: float = 1
    splits: int = SPLITS
    mode: str = "hami-core"
    vanished: tuple = ()  # Of the cards' indexes, like the next.
    unhealthy: tuple = ()
    refuses: bool = False

    @classmethod
    def of(cls, node):
        return cls(**json.loads(annotations(node).get(SWITCHES, "{}")))


def card_uuid(cluster, node_name, index):
    return f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{cluster}.{node_name}.{index}')}"


def cards(cluster, node_name, switches):
    model, memory = MODELS[int(node_name[-1]) % 2]
    found = [
        {
            "id": card_uuid(cluster, node_name, index),
            "index": index,
            "count": switches.splits,
            "devmem": int(memory * switches.memory_scaling),
            "devcore": int(100 * switches.core_scaling),
            "type": model,
            "mode": switches.mode,
            "health": index not in switches.unhealthy,
        }
        for index in range(CARDS_PER_NODE)
        if index not in switches.vanished
    ]
    return [{key: value for key, value in card.items() if value} for card in found]  # HAMi leaves zero values out.


def slots(registered, switches):
    return len(registered) * {"up": switches.splits, "foreign": 1, "dead": 0}[switches.plugin]


def register(call, cluster, node):
    """Writes only on a change, or when a kubelet that has started again has set the slots to zero."""
    name, notes, switches = node["metadata"]["name"], annotations(node), Switches.of(node)
    wanted, registered = notes.get(SWITCHES, "{}"), cards(cluster, name, switches)
    offered, is_changed = str(slots(registered, switches)), notes.get(APPLIED) != wanted
    if is_changed or node["status"].get("capacity", {}).get(SLOTS, "0") == "0" != offered:
        status = {"capacity": {SLOTS: offered}, "allocatable": {SLOTS: offered}}
        call(f"nodes/{name}/status", "PATCH", {"status": status})
    if is_changed:
        written = {} if switches.plugin == "dead" else {REGISTER: json.dumps(registered)}
        metadata = {"labels": {"gpu": "on"}, "annotations": {**written, APPLIED: wanted}}
        call(f"nodes/{name}", "PATCH", {"metadata": metadata})


def allocate(call, node):
    """Return whether the lock's holder has yet to be admitted by the kubelet, which is when that asks a plugin."""
    if not (holder := node_lock.holder(node)) or Switches.of(node).plugin != "up":
        return False
    if not (pod := find(call, pod_path(*holder))):
        return False  # The lock is left for the next bind to break.
    if "startTime" not in pod["status"]:
        return True
    erased = ";" * annotations(pod).get(TO_ALLOCATE, "").count(";")
    call(pod_path(*holder), "PATCH", {"metadata": {"annotations": {TO_ALLOCATE: erased, BIND_PHASE: "success"}}})
    node_lock.release(call, node["metadata"]["name"], holder)
    return False
