"""The fleet and a request, as placement sees them. Shares are thousandths of a card."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from apps.scheduling.decisions import Place

WHOLE_CARD = 1000

Resources = tuple[tuple[str, int], ...]  # Devices other than cards, such as NICs: each kind's name and a count.


@dataclass(frozen=True)
class GpuRequest:
    model: str
    count: int = 1
    memory_milli: int = WHOLE_CARD
    cores_milli: int = WHOLE_CARD
    other_models: frozenset[str] = frozenset()

    def __str__(self) -> str:
        if self.memory_milli != self.cores_milli:
            return f"{self.memory_milli / 10:g}% memory, {self.cores_milli / 10:g}% cores of one {self.model_names}"
        if self.is_exclusive:
            return f"{self.count} × {self.model_names}"
        return f"{self.memory_milli / 10:g}% of one {self.model_names}"

    @property
    def models(self) -> frozenset[str]:
        """Any of these will do, but all the cards of one placement are of the same model."""
        return self.other_models | {self.model}

    @property
    def model_names(self) -> str:
        return " or ".join([self.model, *sorted(self.other_models - {self.model})])

    @property
    def is_exclusive(self) -> bool:
        """HAMi gives all of a card's cores only to a workload that is alone on it."""
        return self.cores_milli == WHOLE_CARD

    @property
    def share_milli(self) -> int:
        """The part of each card that is paid for."""
        return max(self.memory_milli, self.cores_milli)

    @property
    def total_milli(self) -> int:
        return self.count * self.share_milli


@dataclass(frozen=True)
class Entitlement:
    """Whose dedicated machines a request may use, in the order in which to try them. Shared ones come last."""

    tenants: tuple[str, ...] = ()
    spill_over: bool = True  # If not, shared machines are only for those who have none of their own.

    def machines(self, fleet: Iterable["Machine"]) -> list["Machine"]:
        usable = [machine for machine in fleet if machine.tenant is None or machine.tenant in self.tenants]
        dedicated = [machine for machine in usable if machine.tenant]
        return dedicated if dedicated and not self.spill_over else usable

    def rank(self, machine: "Machine") -> int:
        return self.tenants.index(machine.tenant) if machine.tenant else len(self.tenants)


@dataclass(frozen=True)
class Request:
    cpu_millis: int
    memory_mib: int
    clusters: frozenset[str]
    gpu: GpuRequest | None = None
    cuda_major: int | None = None  # What the image needs of the driver.
    node_names: frozenset[str] | None = None  # Where its workspace can be mounted. None is anywhere.
    has_workspace: bool = False
    entitlement: Entitlement = Entitlement()
    shunned: frozenset[str] = frozenset()  # Machines that have just failed to take it.
    resources: Resources = ()
    spot: bool = False
    claims: frozenset[str] = frozenset()  # The holders of those that are its own: its bookings, or its parked session.
    home: Place | None = None  # Of a parked run, which can only come back to the same cards.


@dataclass(frozen=True)
class Card:
    id: str
    model: str
    slots: int
    healthy: bool = True
    used_memory_milli: int = 0
    used_cores_milli: int = 0
    used_slots: int = 0

    @property
    def free_milli(self) -> int:
        if not self.healthy or self.used_slots >= self.slots:
            return 0
        return max(0, WHOLE_CARD - max(self.used_memory_milli, self.used_cores_milli))

    def fits(self, gpu: GpuRequest) -> bool:
        return (
            self.model in gpu.models
            and self.healthy
            and self.used_slots < (min(1, self.slots) if gpu.is_exclusive else self.slots)
            and self.used_memory_milli + gpu.memory_milli <= WHOLE_CARD
            and self.used_cores_milli + gpu.cores_milli <= WHOLE_CARD
        )

    def holding(self, gpu: GpuRequest, times: int = 1) -> "Card":
        return replace(
            self,
            used_memory_milli=self.used_memory_milli + times * gpu.memory_milli,
            used_cores_milli=self.used_cores_milli + times * gpu.cores_milli,
            used_slots=self.used_slots + times,
        )


@dataclass(frozen=True)
class Stock:
    """A machine's devices of one kind. They are only counted: the kubelet chooses among the healthy ones."""

    name: str
    installed: int = 0
    healthy: int = 0
    used: int = 0

    @property
    def free(self) -> int:
        """As Kubernetes counts: whoever still has a failed device counts against the healthy ones."""
        return max(0, self.healthy - self.used)


@dataclass(frozen=True)
class Machine:
    id: str
    name: str
    cluster: str
    cpu_millis: int
    memory_mib: int
    cards: tuple[Card, ...] = ()
    used_cpu_millis: int = 0
    used_memory_mib: int = 0
    cuda_major: int | None = None  # The newest that its driver runs. None is unknown.
    available: bool = True
    tenant: str | None = None  # Whom it is dedicated to.
    to_be_drained: bool = False
    to_be_wiped: bool = False  # Its drain will terminate what runs on it.
    standby: bool = False
    last_resort: bool = False
    stocks: tuple[Stock, ...] = ()

    def stock_of(self, name: str) -> Stock:
        return next((stock for stock in self.stocks if stock.name == name), None) or Stock(name)

    def stocks_holding(self, resources: Resources, times: int) -> tuple[Stock, ...]:
        if not resources:
            return self.stocks
        counts = dict(resources)
        return tuple(replace(stock, used=stock.used + times * counts.get(stock.name, 0)) for stock in self.stocks)

    def holding(self, request: Request, card_ids: tuple[str, ...], times: int = 1) -> "Machine":
        """This machine with the request on it, whether or not it fits. `times=-1` takes it off again."""
        gpu = request.gpu
        return replace(
            self,
            used_cpu_millis=self.used_cpu_millis + times * request.cpu_millis,
            used_memory_mib=self.used_memory_mib + times * request.memory_mib,
            cards=tuple(card.holding(gpu, times) if gpu and card.id in card_ids else card for card in self.cards),
            stocks=self.stocks_holding(request.resources, times),
        )
