"""Whether a cluster's nodes are set up for parking. HAMi counts a parked pod's share, so it has to be scaled."""

import re
from collections import defaultdict

from apps.runtimes.kubernetes import card_memory, hami, objects
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.hami_probe import some_of
from apps.runtimes.kubernetes.objects import Json, annotation, label, name_of
from apps.runtimes.parking.protocol import NodeSupport

OLDEST_DRIVER = 580  # For a container that sees only some of its node's cards.
OLDEST_KUBELET = (1, 34)  # Before it, a running pod's memory limit cannot be lowered again.
NOT_SCALED = (
    "HAMi has no room for parked pods. If only gShare uses the node's cards, give HAMi the values in "
    "deploy/hami/parking.yaml."
)
_OLD_KUBELET = "Parking takes Kubernetes 1.34 or later, to change a running pod's memory limit both ways."
_OLD_DRIVER = f"Parking takes NVIDIA's driver {OLDEST_DRIVER} or later."
# GPU Feature Discovery has renamed these labels once.
_DRIVER_LABEL = "nvidia.com/cuda.driver-version.full"
_FORMER_DRIVER_LABELS = tuple(f"nvidia.com/cuda.driver.{part}" for part in ("major", "minor", "rev"))


def support(node: Json) -> NodeSupport:
    cards, facts = hami.cards(node), node["status"].get("nodeInfo", {})
    scale = min((card_memory.scale(card, node, cards) for card in cards if not card.is_mig), default=1)
    version = label(node, _DRIVER_LABEL) or ".".join(filter(None, (label(node, key) for key in _FORMER_DRIVER_LABELS)))
    kubelet = tuple(map(int, re.findall(r"\d+", facts.get("kubeletVersion", ""))[:2]))
    obstacle = ""
    if scale == 1:
        obstacle = NOT_SCALED
    elif kubelet and kubelet < OLDEST_KUBELET:
        obstacle = _OLD_KUBELET
    elif (major := version.partition(".")[0]).isdecimal() and int(major) < OLDEST_DRIVER:
        obstacle = _OLD_DRIVER
    # Where no label names the driver, a restart is the only sign that it may have changed.
    return NodeSupport(version or f"boot {facts.get('bootID', '')}"[:64], obstacle, scale)


def examine(client: Client, config: ClusterConfig) -> tuple[list[NodeSupport], str]:
    """Also return a sentence for each obstacle, with the nodes that have it."""
    nodes = client.items(objects.NODES, labels=config.node_selector)
    found = {name_of(node): support(node) for node in nodes if annotation(node, hami.REGISTER)}
    nodes_with = defaultdict(list)
    for name, each in found.items():
        if each.obstacle:
            nodes_with[each.obstacle].append(name)
    sentences = (f"No session is parked on {some_of(names)}. {why}" for why, names in nodes_with.items())
    return list(found.values()), " ".join(sentences)
