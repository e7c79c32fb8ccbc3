"""The map of cards: a page of nodes, each with its cards and who holds them, in a fixed number of queries."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from enum import StrEnum

from django.core.paginator import Page, Paginator

from apps.fleet.models import Device, Node
from apps.monitoring.console.card_states import CardState, CardStates
from apps.monitoring.console.scope import Scope
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.idle.verdicts import IDLE_PERCENT
from apps.sessions.models import Allocation, Run

NODES_PER_PAGE = 12
HOT_CELSIUS = 85


class Show(StrEnum):
    """Which nodes the map has: those with a card that is so."""

    ALL = "all"
    TROUBLED = "troubled"
    IDLE = "idle"
    FREE = "free"


@dataclass(frozen=True)
class Tile:
    device: Device
    node: Node
    state: CardState

    @property
    def is_held(self) -> bool:
        return bool(self.device.reserved_slots or self.device.foreign_slots)

    @property
    def is_busy(self) -> bool:
        return (self.state.percent or 0) >= IDLE_PERCENT

    @property
    def reserved_percent(self) -> float:
        return 100 * max(self.device.reserved_memory_milli, self.device.reserved_cores_milli) / WHOLE_CARD

    @property
    def used_gib(self) -> float | None:
        return None if self.state.memory_bytes is None else round(self.state.memory_bytes / 2**30, 1)

    @property
    def troubles(self) -> list[str]:
        found = [
            self.node.is_offline and "Offline",
            not self.device.healthy and (self.device.get_withheld_display() or "Unhealthy"),
            self.device.fence_reason,
            (self.state.celsius or 0) >= HOT_CELSIUS and "Hot",
        ]
        return [trouble for trouble in found if trouble]

    def is_among(self, show: Show) -> bool:
        match show:
            case Show.ALL:
                return True
            case Show.TROUBLED:
                return bool(self.troubles)
            case Show.IDLE:
                return self.is_held and self.state.percent is not None and not self.is_busy
            case Show.FREE:
                return not (self.is_held or self.is_busy or self.troubles)


@dataclass(frozen=True)
class Row:
    node: Node
    cards: list[tuple[Tile, list[Run]]]

    @property
    def models(self) -> list[tuple[str, int]]:
        """Each model that the node has, with the number of its cards."""
        return list(Counter(str(tile.device.offering) for tile, _runs in self.cards).items())


@dataclass(frozen=True)
class CardMap:
    counts: dict[Show, int]  # Of cards, on every page.
    page: "Page[Node]"
    rows: list[Row]


def card_map(scope: Scope, states: CardStates, *, show: Show, page_number: int) -> CardMap:
    nodes = scope.nodes.in_bulk()
    tiles = defaultdict(list)
    for device in scope.cards.prefetch_related("offering"):
        if node := nodes.get(device.node_id):
            tiles[node].append(Tile(device, node, states.by_uuid.get(device.uuid, CardState())))
    shown = [node for node, cards in tiles.items() if any(tile.is_among(show) for tile in cards)]
    page = Paginator(shown, NODES_PER_PAGE).get_page(page_number)
    holders = _holders(list(page))
    return CardMap(
        {kind: sum(tile.is_among(kind) for cards in tiles.values() for tile in cards) for kind in Show},
        page,
        [Row(node, [(tile, holders[tile.device.pk]) for tile in tiles[node]]) for node in page],
    )


def _holders(nodes: list[Node]) -> defaultdict[str, list[Run]]:
    held = Allocation.objects.held().filter(device__node__in=nodes).order_by("run_id")
    holders = defaultdict(list)
    for allocation in held.select_related("run__session__owner").defer("run__log_tail"):
        holders[allocation.device_id].append(allocation.run)
    return holders
