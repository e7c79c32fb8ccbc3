"""Whether HAMi works. Its annotation outlives its plugin and says nothing of its scheduler, so it proves little."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from apps.runtimes.kubernetes import card_memory, hami, objects
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.objects import Json, annotation, is_ready, name_of, quantity, renewal_of
from apps.runtimes.protocol import Verdict

_SCHEDULER_LABEL = "app.kubernetes.io/component=hami-scheduler"
_LEASE_LASTS = timedelta(minutes=1)
_NODES_NAMED = 5


class _Trouble(StrEnum):
    UNREADABLE = (
        "HAMi's annotation is empty or unreadable on {nodes}, so no card is offered there. Check the log of HAMi's "
        "device plugin."
    )
    PLUGIN_DOWN = (
        "No nvidia.com/gpu is allocatable on {nodes}, so HAMi's device plugin is down there or every card has "
        "failed. Check the plugin's log. If it finds no NVML, set devicePlugin.runtimeClassName in HAMi's values."
    )
    OTHER_PLUGIN = (
        "The count of nvidia.com/gpu on {nodes} is not the number of slots that HAMi registered, so another device "
        "plugin has that name. Turn NVIDIA's off (devicePlugin.enabled=false in the GPU Operator's values), and "
        "restart HAMi's."
    )
    MIG = (
        "Cards in MIG mode are not offered, and there are some on {nodes}. To use them, set HAMi's operating mode "
        "there to hami-core."
    )
    MPS = "HAMi's operating mode is mps on {nodes}, for which gShare's limits are not made. Set it to hami-core."
    SCALED_MEMORY = (
        "HAMi registers more memory than the cards have on {nodes}. gShare sells only what is there, but HAMi can "
        "promise the same memory to other pods. Set deviceMemoryScaling to 1 in HAMi's values or, for parking, to "
        "the same whole number as deviceCoreScaling."
    )
    SCALED_CORES = (
        "HAMi does not count a card's cores as 100 on {nodes}, so it refuses some sessions or overbooks the cards. "
        "Set deviceCoreScaling to 1 in HAMi's values or, for parking, to the same whole number as deviceMemoryScaling."
    )


_CRIPPLING = {_Trouble.UNREADABLE, _Trouble.PLUGIN_DOWN, _Trouble.OTHER_PLUGIN}


def examine(client: Client, config: ClusterConfig) -> tuple[Verdict, str]:
    """It fails if no session could get a card, and names every trouble either way."""
    nodes = client.items(objects.NODES, labels=config.node_selector)
    if config.node_selector and not nodes:
        return Verdict.FAILED, f"No node matches {config.node_selector}. Label one, or change the node selector."
    registered = [(node, hami.cards(node)) for node in nodes if annotation(node, hami.REGISTER)]
    if not (count := sum(len(cards) for _, cards in registered)):
        return Verdict.FAILED, (
            f"No node lists a card in HAMi's {hami.REGISTER} annotation. Install HAMi, and give each GPU "
            "node the label that its device plugin waits for: `kubectl label node NAME gpu=on`. If the plugin "
            "runs and finds no NVML, set devicePlugin.runtimeClassName in HAMi's values."
        )
    nodes_with = defaultdict(list)
    for node, cards in registered:
        for trouble in _troubles(node, cards):
            nodes_with[trouble].append(name_of(node))
    findings = [trouble.format(nodes=some_of(names)) for trouble, names in nodes_with.items()]
    if not _has_scheduler(client):
        missing = (
            "HAMi's scheduler is not running, so no session with a GPU would be placed. Look at "
            f"`kubectl describe pods -A -l {_SCHEDULER_LABEL}`: it must be able to pull both of its images."
        )
        return Verdict.FAILED, " ".join([missing, *findings])
    if findings:
        crippled = {name for trouble in _CRIPPLING for name in nodes_with[trouble]}
        return Verdict.FAILED if len(crippled) == len(registered) else Verdict.WARNING, " ".join(findings)
    return Verdict.OK, f"HAMi has registered {count} card(s) on {len(registered)} node(s), and its scheduler runs."


def _troubles(node: Json, cards: list[hami.Card]) -> Iterator[_Trouble]:
    if not cards:
        yield _Trouble.UNREADABLE
        return
    allocatable = quantity(node["status"].get("allocatable", {}).get(hami.SLOTS, "0"))
    if not allocatable:
        yield _Trouble.PLUGIN_DOWN
    elif hami.is_displaced(node, cards):
        yield _Trouble.OTHER_PLUGIN
    if any(card.is_mig for card in cards):
        yield _Trouble.MIG
    if any(card.mode == "mps" for card in cards):
        yield _Trouble.MPS
    uneven = [card for card in cards if card_memory.scale(card, node, cards) == 1]
    if any(card_memory.real_mib(card, node, cards) < card.memory_mib for card in uneven):
        yield _Trouble.SCALED_MEMORY
    if any(card.cores_percent != 100 for card in uneven):
        yield _Trouble.SCALED_CORES


def _has_scheduler(client: Client) -> bool:
    """Only HAMi 2.9 and later keep a lease, and only its chart is sure to label the pods."""
    if any(map(is_ready, client.items(objects.PODS, labels=_SCHEDULER_LABEL))):
        return True
    renewals = map(renewal_of, client.items(objects.LEASES, fields=f"metadata.name={hami.SCHEDULER}"))
    return any(renewed and datetime.now(UTC) - renewed < _LEASE_LASTS for renewed in renewals)


def some_of(names: list[str]) -> str:
    others = len(names) - _NODES_NAMED
    return ", ".join(names[:_NODES_NAMED]) + (f" and {others} more" if others > 0 else "")
