"""Reading the fleet into the snapshot that placement decides on."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from django.db.models import Count, F, Prefetch, Q, Sum

from apps.accounts.models import Group, User
from apps.catalog import cuda
from apps.catalog.models import Offering, Policy, Preset
from apps.catalog.policies import Rulebook
from apps.fleet.models import Cluster, Device, Node
from apps.runtimes import resource_names
from apps.scheduling import reservations
from apps.scheduling.demand import Demand
from apps.scheduling.lending import placer_for
from apps.scheduling.loans import Loans, Right
from apps.scheduling.placement import Decision, Place, Placer
from apps.scheduling.reservations import ReservationBook
from apps.scheduling.snapshot import WHOLE_CARD, Card, Entitlement, Machine, Request, Stock
from apps.sessions import loans, shunning
from apps.sessions.bookings.claims import BookedRoom
from apps.sessions.bookings.homes import SpareSeats
from apps.sessions.models import LearnedDemand, Mount, Reservation, Run, Session
from apps.sessions.states import RunPhase, State
from apps.sessions.workspaces.full_disk import FullDisk


@dataclass(frozen=True)
class Availability:
    offering: Offering
    cards: int
    whole_cards_free: int
    free_milli: int
    largest_share_milli: int


@dataclass(frozen=True)
class DeviceAvailability:
    """Of one extended resource, such as amd.com/nic."""

    name: str
    installed: int
    unhealthy: int
    free: int
    most_free_on_a_node: int


@dataclass
class Fleet:
    """Exact while its reader holds the fleet lock, and a good guess otherwise."""

    clusters: dict[str, Cluster]
    machines: dict[str, Machine]  # As they were read, without reservations.
    shunned: dict[str, dict[str, shunning.Shun]]  # By session and node.
    demand: Demand
    reservations: list[Reservation]
    full_disk: FullDisk
    loans: Loans
    booked: BookedRoom

    @classmethod
    def load(cls) -> Self:
        clusters = Cluster.objects.registered().in_bulk()
        cards = _cards_by_node()
        memory, lent = Sum(F("memory_mib") + F("parked_memory_mib")), Count("pk", filter=loans.BORROWING)
        used = Run.objects.live().order_by().values_list("node").annotate(Sum("cpu_millis"), mib=memory, lent=lent)
        used_by_node = {node_id: (cpu_millis, memory_mib) for node_id, cpu_millis, memory_mib, _ in used}
        machines = {}
        nodes = list(Node.objects.filter(present=True, cluster__in=clusters).select_related("pool"))
        stocks = _stocks_by_node(nodes)
        for node in nodes:
            node.cluster = clusters[node.cluster_id]
            machines[node.pk] = _machine(node, cards[node.pk], stocks[node.pk], *used_by_node.get(node.pk, (0, 0)))
        learned = LearnedDemand.objects.first()
        holders = Prefetch("session", Session.objects.with_related().prefetch_related("other_offerings"))
        lent_out, booked = loans.load() if any(count for *_, count in used) else Loans(), BookedRoom.load()
        return cls(
            clusters,
            machines,
            shunning.by_session(),
            Demand.from_json(learned.state) if learned else Demand(),
            list(Reservation.objects.current().prefetch_related(holders).order_by("made_at", "pk")),
            FullDisk.among(clusters.values()),
            replace(lent_out, claims=[*booked.claims, *lent_out.claims]),
            booked,
        )

    @cached_property
    def book(self) -> ReservationBook:
        held = (
            reservations.Reservation(
                row.pk, self.request_of(row.session), Place(row.node_id, tuple(row.device_ids)), row.made_at
            )
            for row in self.reservations
        )
        return ReservationBook(self._placer, held)

    def decide(self, session: Session) -> Decision:
        return self.book.decide(self.request_of(session))

    def request_to_return(self, run: Run) -> Request:
        """Of a parked run. It has kept its part of the host, so it asks only for its cards."""
        home = self._homes.get(run.session_id) or Place(run.node_id)
        claims = self.booked.open_to(run.session) | {run.session_id}
        return Request(0, 0, frozenset(), run.gpu, spot=run.spot, claims=claims, home=home)

    @cached_property
    def _homes(self) -> dict[str, Place]:
        return {borrower.id: borrower.place for borrower in self.loans.borrowers if borrower.is_parked}

    def offering_at(self, place: Place, session: Session) -> Offering | None:
        """Which of the models that the session accepts a place has."""
        models = {card.model for card in self.machines[place.machine_id].cards if card.id in place.card_ids}
        return next((offering for offering in session.offerings if offering.gpu_model in models), None)

    def narrowed_to(self, place: Place) -> Self:
        """For a restart, which keeps its place even if that has been reserved since. Only a booking comes first."""
        if (machine := self.machines.get(place.machine_id)) is None:
            return replace(self, machines={}, reservations=[])
        cards = tuple(card for card in machine.cards if card.id in place.card_ids)
        booked = replace(self.loans, claims=[claim for claim in self.loans.claims if claim.kind is Right.BOOKED])
        return replace(self, machines={machine.id: replace(machine, cards=cards)}, reservations=[], loans=booked)

    def availability_for(self, user: User) -> list[Availability]:
        """How much of each offered model is free or would be yielded, where this person may use it in any group."""
        free_by_model = defaultdict(list)
        for machine in self._machines_for(user):
            for card in machine.cards:
                free_by_model[card.model].append(card.free_milli if _is_open(machine) else 0)
        return [
            Availability(offering, len(free), free.count(WHOLE_CARD), sum(free), max(free))
            for offering in Offering.objects.enabled()
            if (free := free_by_model[offering.gpu_model])
        ]

    def device_availability_for(self, user: User) -> list[DeviceAvailability]:
        """The same for the other devices, of the kinds that a preset asks for."""
        if not any(machine.stocks for machine in self.machines.values()):
            return []
        names = {name for wanted in Preset.objects.enabled().values_list("resources", flat=True) for name in wanted}
        machines = self._machines_for(user)
        kinds = (_device_availability(name, machines) for name in sorted(names))
        return [kind for kind in kinds if kind.installed]

    def request_of(self, session: Session) -> Request:
        clusters = frozenset(
            cluster.pk
            for cluster in self.clusters.values()
            if session.cluster_id in (None, cluster.pk) and cluster.is_open_to(session.owner)
            if cluster.is_local or not session.image.is_host_environment
        )
        request = Request(
            cpu_millis=session.preset.cpu_millis,
            memory_mib=session.preset.memory_mib,
            clusters=clusters,
            gpu=session.gpu_on(session.usable_offerings or session.offerings),
            cuda_major=cuda.major(session.image.cuda_version),
            node_names=self._nodes_with_files_of(session),
            has_workspace=bool(session.namespace),
            entitlement=self._entitlement(session.owner, session.group),
            shunned=frozenset(self.shunned.get(session.pk, ())) | self._without_room_for(session),
            resources=tuple(sorted(session.preset.resources.items())),
            spot=session.spot,
            claims=self.booked.open_to(session),
        )
        if session.namespace:
            return request
        if session.offering:
            return request if session.spot or session.job_id else self._beside_seats(request, session.group_id)
        return self._beside_cards(request) if session.gpu_later else self._beside_cards_if_harmless(request)

    def _without_room_for(self, session: Session) -> set[str]:
        closed = self.full_disk.closed_to(session)
        return {machine.id for machine in self.machines.values() if machine.cluster in closed} if closed else set()

    def _nodes_with_files_of(self, session: Session) -> frozenset[str] | None:
        ties = [session.workspace_nodes]
        for volume in session.chosen_volumes:
            ties += [volume.nodes, None if volume.any_node else self._volume_holders.get(volume.pk)]
        homes = [frozenset(names) for names in ties if names is not None]
        return frozenset.intersection(*homes) if homes else None

    @cached_property
    def _volume_holders(self) -> dict[str, list[str]]:
        """The node that has each volume which is for one node at a time, or else that is about to."""
        starting = Run.objects.filter(phase=RunPhase.STARTING, session__volumes__any_node=False)
        mounted = Mount.objects.live().filter(volume__any_node=False)
        holders = [
            *starting.values_list("session__volumes", "node__name"),
            *mounted.values_list("volume", "run__node__name"),
        ]
        return {volume_id: [name] for volume_id, name in holders}

    def _machines_for(self, user: User) -> list[Machine]:
        machines = self.book.placer.machines if self.reservations or self.loans else self.machines
        usable = {
            machine.id: machine
            for group in user.working_groups() or [Group()]
            for machine in self._entitlement(user, group).machines(machines.values())
            if self.clusters[machine.cluster].is_open_to(user)
        }
        return list(usable.values())

    def _beside_seats(self, request: Request, group_id: str) -> Request:
        """Its first run may tie its files to a node, so it goes where its class has a seat for it, if it fits now."""
        if not (nodes := self._spare_seats.nodes_for(group_id)):
            return request
        narrowed = replace(request, shunned=request.shunned | (self.machines.keys() - nodes))
        return narrowed if isinstance(self._placer.decide(narrowed), Place) else request

    @cached_property
    def _spare_seats(self) -> SpareSeats:
        return SpareSeats(self.booked.classes, self.machines.values())

    def _beside_cards(self, request: Request) -> Request:
        """Its first run may tie its files to a node or a cluster. With no cards to be had, it goes anywhere."""
        narrowed = replace(request, shunned=request.shunned | self._cardless)
        return narrowed if self._placer.reach(narrowed) else request

    def _beside_cards_if_harmless(self, request: Request) -> Request:
        """Its owner has not asked for that, so it never waits for it, and leaves the cards half of their node."""
        if request not in self._preferred:
            crowded = {machine.id for machine in self.machines.values() if not _has_half_left(machine, request)}
            reserved = {row.node_id for row in self.reservations}
            unfit = self._stranding | ((crowded | reserved) - self._cardless)
            narrowed = replace(request, shunned=request.shunned | unfit)
            fits = self._stranding and (tier := self._tier_for(narrowed)) and tier == self._tier_for(request)
            self._preferred[request] = narrowed if fits else request
        return self._preferred[request]

    def _tier_for(self, request: Request) -> tuple[str | None, bool, bool] | None:
        """Being beside cards is no reason to leave one's pool, or to go to a standby cluster or the local runtime."""
        if not isinstance(place := self._placer.decide(request), Place):
            return None
        machine = self.machines[place.machine_id]
        return machine.tenant, machine.standby, machine.last_resort

    @cached_property
    def _preferred(self) -> dict[Request, Request]:
        return {}

    @cached_property
    def _stranding(self) -> frozenset[str]:
        """The nodes without cards, but for those of clusters whose workspaces have been seen to reach several."""
        if not self._cardless:
            return frozenset()
        have_run = [State.RUNNING, State.PARKED, State.PAUSED]
        placed = Session.objects.filter(state__in=have_run).exclude(namespace="").order_by()
        tied = Count("pk", filter=Q(workspace_nodes__isnull=False, workspace_nodes__1__isnull=True))
        roaming = {cluster for cluster, count in placed.values_list("cluster").annotate(tied=tied) if not count}
        return frozenset(pk for pk in self._cardless if self.machines[pk].cluster not in roaming)

    @cached_property
    def _placer(self) -> Placer:
        return placer_for(self.machines.values(), self.loans, self.demand)

    @cached_property
    def _cardless(self) -> frozenset[str]:
        return frozenset(machine.id for machine in self.machines.values() if not machine.cards)

    def _entitlement(self, user: User, group: Group) -> Entitlement:
        # Naming only those who have nodes makes most groups' requests equal, and equal ones are decided once.
        tenants = tuple(tenant for tenant in (group.pk, group.organization_id) if tenant in self._tenants)
        if not tenants:
            return Entitlement()
        return Entitlement(tenants, self._spill_over_rules.limits_for(user, group).spill_over is not False)

    @cached_property
    def _spill_over_rules(self) -> Rulebook:
        return Rulebook(Policy.objects.exclude(spill_over=None))

    @cached_property
    def _tenants(self) -> set[str]:
        return {machine.tenant for machine in self.machines.values() if machine.tenant}


def _is_open(machine: Machine) -> bool:
    return machine.available and not machine.to_be_wiped


def _device_availability(name: str, machines: list[Machine]) -> DeviceAvailability:
    stocks = [machine.stock_of(name) for machine in machines]
    free = [machine.stock_of(name).free for machine in machines if _is_open(machine)]
    return DeviceAvailability(
        name,
        installed=sum(stock.installed for stock in stocks),
        unhealthy=sum(stock.installed - stock.healthy for stock in stocks),
        free=sum(free),
        most_free_on_a_node=max(free, default=0),
    )


def _stocks_by_node(nodes: list[Node]) -> defaultdict[str, list[Stock]]:
    reported = [
        (node.pk, name, counts, node.fenced_resources.get(name, 0))
        for node in nodes
        for name, counts in node.resources.items()
        if not resource_names.is_for_cards(name)
    ]
    ours: Counter[tuple[str, str]] = Counter()
    if reported:  # Most fleets have no such devices, and are spared the query.
        for node_id, taken in Run.objects.live().exclude(resources={}).order_by().values_list("node", "resources"):
            ours.update({(node_id, name): count for name, count in taken.items()})
    stocks = defaultdict(list)
    for node_id, name, counts, fenced in reported:
        installed, healthy = counts["capacity"], max(0, min(counts["allocatable"], counts["capacity"] - fenced))
        stocks[node_id].append(Stock(name, installed, healthy, used=ours[node_id, name] + counts["foreign"]))
    return stocks


def _cards_by_node() -> defaultdict[str, list[Card]]:
    """Reads tuples, because thousands of model instances would be most of a page's cost."""
    cards = defaultdict(list)
    devices = Device.objects.filter(present=True).values_list(
        *("pk", "node_id", "offering__gpu_model", "slots", "healthy", "fenced", "memory_mib"),
        *("reserved_memory_milli", "reserved_cores_milli", "reserved_slots"),
        *("foreign_memory_mib", "foreign_cores_percent", "foreign_slots"),
        named=True,
    )
    for device in devices:
        foreign_memory_milli = math.ceil(WHOLE_CARD * device.foreign_memory_mib / max(device.memory_mib, 1))
        card = Card(
            id=device.pk,
            model=device.offering__gpu_model,
            slots=device.slots,
            healthy=device.healthy and not device.fenced,  # `Device.is_usable`, for a tuple.
            used_memory_milli=device.reserved_memory_milli + foreign_memory_milli,
            used_cores_milli=device.reserved_cores_milli + device.foreign_cores_percent * WHOLE_CARD // 100,
            used_slots=device.reserved_slots + device.foreign_slots,
        )
        cards[device.node_id].append(card)
    return cards


def _has_half_left(machine: Machine, request: Request) -> bool:
    cpu_millis, memory_mib = machine.used_cpu_millis + request.cpu_millis, machine.used_memory_mib + request.memory_mib
    return 2 * cpu_millis <= machine.cpu_millis and 2 * memory_mib <= machine.memory_mib


def _machine(node: Node, cards: list[Card], stocks: list[Stock], used_cpu_millis: int, used_memory_mib: int) -> Machine:
    return Machine(
        id=node.pk,
        name=node.name,
        cluster=node.cluster_id,
        cpu_millis=node.cpu_millis,
        memory_mib=node.memory_mib,
        cards=tuple(cards),
        used_cpu_millis=used_cpu_millis + node.foreign_cpu_millis,
        used_memory_mib=used_memory_mib + node.foreign_memory_mib,
        cuda_major=cuda.major(node.cuda_version),
        available=node.takes_sessions,
        tenant=node.pool.tenant_id if node.pool else None,
        to_be_drained=node.drain_at is not None,
        to_be_wiped=node.drain_mode == Node.DrainMode.TERMINATE,
        standby=node.cluster.role == Cluster.Role.STANDBY,
        last_resort=node.cluster.is_local,  # It has no registry's images, and its cards' compute is not shared out.
        stocks=tuple(stocks),
    )
