"""Where a request may go, however busy the fleet is. Taking and releasing capacity changes none of this."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apps.scheduling import reasons
from apps.scheduling.banks import Banks, Mask, ints, mask
from apps.scheduling.decisions import Impossible, Wait
from apps.scheduling.snapshot import Entitlement, GpuRequest, Request


@dataclass(frozen=True)
class Scope:
    """The open banks that suit a request."""

    tiers: tuple[Mask, ...]  # The preferred first. A later tier is used only when no earlier one has room.
    sound: Mask  # Those with enough healthy cards.

    @cached_property
    def bits(self) -> int:
        return int.from_bytes(np.packbits(self.sound, bitorder="little").tobytes(), "little")


class _Labels:
    """One label for each bank, kept as a number so that a set of labels is matched without a loop over banks."""

    def __init__(self, labels: Iterable[str | None]) -> None:
        self._code_of: dict[str | None, int] = {}
        self._codes = ints(self._code_of.setdefault(label, len(self._code_of)) for label in labels)

    def among(self, labels: Iterable[str | None]) -> Mask:
        wanted = np.zeros(len(self._code_of), np.bool_)
        wanted[[self._code_of[label] for label in labels if label in self._code_of]] = True
        return wanted[self._codes]


class Eligibility:
    def __init__(self, banks: Banks) -> None:
        self._banks = banks
        machines = [bank.machine for bank in banks.rows]
        self._ids = _Labels(machine.id for machine in machines)
        self._names = _Labels(machine.name for machine in machines)
        self._clusters = _Labels(machine.cluster for machine in machines)
        self._tenants = _Labels(machine.tenant for machine in machines)
        self._models = _Labels(bank.model for bank in banks.rows)
        self._shared = self._tenants.among([None])
        self._cpu_millis = ints(machine.cpu_millis for machine in machines)
        self._memory_mib = ints(machine.memory_mib for machine in machines)
        self._cuda_major = ints(machine.cuda_major or 0 for machine in machines)
        self._cuda_unknown = mask(machine.cuda_major is None for machine in machines)
        self._to_be_wiped = mask(machine.to_be_wiped for machine in machines)
        self._healthy_cards = ints(
            sum(card.healthy and card.slots > 0 for card in bank.cards_of(bank.machine)) for bank in banks.rows
        )
        reluctance = ints(4 * machine.last_resort + 2 * machine.standby + machine.to_be_drained for machine in machines)
        self._by_reluctance = [reluctance == level for level in sorted(set(reluctance.tolist()))]

    def scope(self, request: Request) -> Scope | Wait | Impossible:
        suitable = self._suitable(request)
        if isinstance(suitable, Impossible):
            return suitable
        for name, count in request.resources:
            healthy = self._banks.stocks_of(name).healthy
            if (most := int(healthy[suitable].max())) < count:
                return reasons.devices_unhealthy(request, name, count, most)
            suitable = suitable & (healthy >= count)
        usable = suitable & self._open(request)
        if not usable.any():
            return reasons.nodes_closed(request)
        owners = [*(self._tenants.among([tenant]) for tenant in request.entitlement.tenants), self._shared]
        tiers = (usable & level & owned for level in self._by_reluctance for owned in owners)
        return Scope(
            tiers=tuple(tier for tier in tiers if tier.any()),
            sound=usable & (self._healthy_cards >= (request.gpu.count if request.gpu else 0)),
        )

    def _suitable(self, request: Request) -> Mask | Impossible:
        within_reach = self._clusters.among(request.clusters)
        if request.node_names is not None:
            within_reach &= self._names.among(request.node_names)
        permitted = self._permitted(request, within_reach)
        suitable = self._suitable_among(request, permitted)
        if not isinstance(suitable, Impossible) or not (closed := within_reach & ~permitted).any():
            return suitable
        if isinstance(barred := self._suitable_among(request, closed), Impossible):
            if permitted.any():
                return suitable
            barred = closed
        otherwise = suitable if permitted.any() else None
        if (barred & self._shared).any():
            return reasons.kept_to_own_nodes(otherwise)
        return reasons.dedicated_to_others(request, otherwise)

    def _suitable_among(self, request: Request, permitted: Mask) -> Mask | Impossible:
        if not permitted.any():
            return reasons.no_node(request)
        equipped = self._equipped(request, request.gpu, permitted) if request.gpu else permitted
        if isinstance(equipped, Impossible):
            return equipped
        for name, count in request.resources:
            installed = self._banks.stocks_of(name).installed
            if (most := int(installed[equipped].max())) < count:
                return reasons.too_few_devices(request, name, count, most)
            equipped = equipped & (installed >= count)
        large = equipped & (self._cpu_millis >= request.cpu_millis) & (self._memory_mib >= request.memory_mib)
        if large.any():
            return large
        roomiest = equipped & (self._memory_mib == self._memory_mib[equipped].max())
        return reasons.too_large(request, self._banks.rows[np.where(roomiest, self._cpu_millis, -1).argmax()].machine)

    def _permitted(self, request: Request, within_reach: Mask) -> Mask:
        # Having nodes of one's own elsewhere must not lock anyone out of the files that they already have.
        if not request.has_workspace:
            within_reach = within_reach & self._entitled(request.entitlement, np.ones_like(within_reach))
        return self._entitled(request.entitlement, within_reach)

    def _entitled(self, entitlement: Entitlement, among: Mask) -> Mask:
        dedicated = among & self._tenants.among(entitlement.tenants) & ~self._shared
        return dedicated if not entitlement.spill_over and dedicated.any() else dedicated | (among & self._shared)

    def _equipped(self, request: Request, gpu: GpuRequest, among: Mask) -> Mask | Impossible:
        of_model = among & self._models.among(gpu.models)
        enough = of_model & (self._banks.card_count >= gpu.count)
        if not enough.any():
            return reasons.too_few_cards(request, gpu, most=int(self._banks.card_count[of_model].max(initial=0)))
        if request.cuda_major is None:
            return enough
        # Within a major version, CUDA runs on older drivers too.
        runs_image = enough & (self._cuda_unknown | (self._cuda_major >= request.cuda_major))
        if not runs_image.any():
            return reasons.driver_too_old(request, gpu, newest=int(self._cuda_major[enough].max()))
        return runs_image

    def _open(self, request: Request) -> Mask:
        is_open = self._banks.available & ~self._ids.among(request.shunned)
        has_one_home = request.node_names is not None and len(request.node_names) == 1
        return is_open if has_one_home else is_open & ~self._to_be_wiped
