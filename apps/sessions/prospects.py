"""What a waiting person is told: their position, when they will start, and what would start now."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from django.core.cache import cache
from redis import RedisError

from apps.accounts.models import User
from apps.catalog.models import Offering, Preset
from apps.core.errors import Refusal
from apps.scheduling.placement import Place
from apps.scheduling.queue import Order
from apps.sessions import admission
from apps.sessions.allowances import Allowances
from apps.sessions.capacity import Fleet
from apps.sessions.models import Session
from apps.sessions.orders import GpuOrder, Size
from apps.sessions.waiting import WAITING_FOR_CREDIT, WAITING_FOR_QUOTA, Queue, Stints

ORDER_KEY = "queue-order"
ORDER_SECONDS = 60  # Each pass replaces it, and one comes at least every 15 seconds.
SMALLER_SHARES_MILLI = (750, 500, 250, 125)
MOST_OTHER_MODELS = 3
_OUT_OF_LINE = {WAITING_FOR_QUOTA, WAITING_FOR_CREDIT, admission.WORKSPACE_LOCKED.reason}


@dataclass(frozen=True)
class Prospects:
    reason: str
    obstacle: str  # What would keep it from starting even if there were room.
    position: int | None  # None while it waits for something other than its turn.
    waiting: int | None
    reserved_node: str | None
    starts_by: datetime | None
    alternatives: list[Session]  # Unsaved copies, at sizes that would start now.


def prospects_of(session: Session, *, viewer: User) -> Prospects:
    fleet, allowances = Fleet.load(), Allowances.for_one(session)
    obstacle, is_owner = _obstacle(session, fleet, allowances), viewer.pk == session.owner_id
    is_in_line = not obstacle and fleet.book.placer.reach(fleet.request_of(session))
    position, waiting = (is_in_line and _position(session, fleet)) or (None, None)
    reservation = fleet.book.held.get(session.pk)
    starts_by = _starts_by(session, fleet) if position and (reservation or position == 1) else None
    if waiting == 1:  # Otherwise others would have first call on what it gave up.
        fleet.book.drop(session.pk)
    # These two show what the owner has and uses, which is not for a group's admins to know.
    return Prospects(
        session.reason,
        obstacle if is_owner else "",
        position,
        waiting,
        reserved_node=fleet.machines[reservation.place.machine_id].name if reservation else None,
        starts_by=starts_by,
        alternatives=_alternatives(session, fleet, allowances) if is_owner and session.can_resize else [],
    )


def positions_of(sessions: list[Session]) -> dict[str, tuple[int, int]]:
    """For queued sessions, by id: the position, and how many wait for any of the same hardware."""
    in_line = [session.pk for session in sessions if session.reason not in _OUT_OF_LINE]
    if not in_line:
        return {}
    order = _remembered()
    if order is None or not all(map(order.position, in_line)):
        order = _work_out_order(Fleet.load())
    return {session_id: position for session_id in in_line if (position := order.position(session_id))}


def remember(order: Order) -> None:
    """Working it out reads the whole queue, which is too much for every look at a page."""
    with suppress(RedisError):
        cache.set(ORDER_KEY, order, ORDER_SECONDS)


def _position(session: Session, fleet: Fleet) -> tuple[int, int] | None:
    if (remembered := _remembered()) and (position := remembered.position(session.pk)):
        return position
    return _work_out_order(fleet).position(session.pk)


def _remembered() -> Order | None:
    with suppress(RedisError):
        remembered: Order | None = cache.get(ORDER_KEY)
        return remembered
    return None


def _work_out_order(fleet: Fleet) -> Order:
    queue = Queue.load(fleet)
    remember(order := queue.order_of(queue.sessions))
    return order


def _starts_by(session: Session, fleet: Fleet) -> datetime | None:
    """Without a reservation, only if one ending is enough: smaller requests would refill what several free."""
    stints = Stints()
    if reservation := fleet.book.held.get(session.pk):
        clearing = fleet.book.clearing_of(reservation, stints)
        return clearing.done_by if clearing else None
    clearings = fleet.book.clearings(fleet.request_of(session), stints)
    return min((c.done_by for c in clearings if c.done_by and len(c.awaited) == 1), default=None)


def _alternatives(session: Session, fleet: Fleet, allowances: Allowances) -> list[Session]:
    def starting_now(sizes: Iterable[Size]) -> Iterator[Session]:
        for resized in (size.given_to(session) for size in sizes):
            with suppress(Refusal):
                if isinstance(admission.admit(resized, fleet, allowances), Place):
                    yield resized

    size = Size.usable_by(session)
    kinds = [(_smaller_gpus(size), 1), (_other_models(size), MOST_OTHER_MODELS), (_smaller_presets(size), 1)]
    found = [resized for sizes, most in kinds for resized in islice(starting_now(sizes), most)]
    if size.gpu:
        found = found or list(islice(starting_now(s for other in _other_models(size) for s in _smaller_gpus(other)), 1))
        found += starting_now([replace(size, gpu=None)])
    return found


def _smaller_gpus(size: Size) -> Iterator[Size]:
    """The largest first."""
    if gpu := size.gpu:
        fewer = [replace(gpu, count=count) for count in range(gpu.count - 1, 0, -1)]
        shares = [
            GpuOrder(gpu.offerings, 1, min(milli, gpu.memory_milli), min(milli, gpu.cores_milli))
            for milli in SMALLER_SHARES_MILLI
            if milli < max(gpu.memory_milli, gpu.cores_milli)
        ]
        yield from (replace(size, gpu=smaller) for smaller in [*fewer, *shares])


def _other_models(size: Size) -> Iterator[Size]:
    """The most memory first, since that is what a job is likeliest to run out of."""
    if gpu := size.gpu:
        others = Offering.objects.enabled().exclude(pk__in=[offering.pk for offering in gpu.offerings])
        for offering in others.order_by("-memory_mib", "hourly_rate_micros", "gpu_model"):
            yield replace(size, gpu=replace(gpu, offerings=(offering,)))


def _smaller_presets(size: Size) -> Iterator[Size]:
    """The largest first. Devices count most, since the work may not do without them."""
    others = Preset.objects.enabled().exclude(pk=size.preset.pk)
    smaller = others.filter(cpu_millis__lte=size.preset.cpu_millis, memory_mib__lte=size.preset.memory_mib)
    for preset in sorted(smaller.order_by("-memory_mib", "-cpu_millis"), key=lambda p: -sum(p.resources.values())):
        if preset.has_no_more_devices_than(size.preset):
            yield replace(size, preset=preset)


def _obstacle(session: Session, fleet: Fleet, allowances: Allowances) -> str:
    try:
        admission.admit(session, fleet, allowances)
    except Refusal as refusal:
        return refusal.message
    return admission.WORKSPACE_LOCKED.reason if session.pk in allowances.with_hardware else ""
