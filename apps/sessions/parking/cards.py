"""What a run's cards really hold, seen from outside it. This waits on the network, and writes nothing."""

from django.db.models import Count, Sum

from apps.fleet.models import Device
from apps.runtimes.parking.protocol import HOST_MARGIN_MIB, IDLE_CARD_MIB, CardMemory, Parking, ParkStatus
from apps.runtimes.protocol import NoAnswer, RuntimeFailure, Unavailable, Workload
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.models import Allocation, Run


def measure(run: Run, parking: Parking) -> dict[Device, CardMemory]:
    devices = list(run.devices.order_by("index"))
    found = parking.card_memory(Workload(run.ref, run.node.name, tuple(device.uuid for device in devices)))
    if any(device.uuid not in found for device in devices):
        raise Unavailable("One of its cards cannot be measured.")
    return {device: found[device.uuid] for device in devices}


def host_mib(run: Run, status: ParkStatus) -> int:
    """What to reserve. The run's own word counts only up to what its cards can hold."""
    most_mib: int = run.devices.aggregate(mib=Sum("memory_mib", default=0))["mib"]
    return max(HOST_MARGIN_MIB, min(status.host_mib, most_mib + HOST_MARGIN_MIB))


def are_vacated(run: Run, parking: Parking) -> bool:
    """False also while they cannot be measured."""
    try:
        measured = measure(run, parking)
    except NoAnswer:
        raise
    except RuntimeFailure:
        return False
    beside = Allocation.objects.held().filter(device__in=measured).exclude(run=run).values_list("device")
    others = {pk: (milli, count) for pk, milli, count in beside.annotate(Sum("run__gpu_memory_milli"), Count("pk"))}

    def is_vacated(device: Device, memory: CardMemory) -> bool:
        milli, count = others.get(device.pk, (0, 0))
        others_mib = device.memory_mib * milli // WHOLE_CARD + device.foreign_memory_mib
        return memory.is_vacated(others_mib=others_mib, others=count + device.foreign_slots)

    return all(is_vacated(device, memory) for device, memory in measured.items())


def are_seen_in_use(run: Run, parking: Parking) -> bool:
    """By the run itself. Where only totals are known, what is on them may be the very thing that keeps it out."""
    try:
        return any(memory.own_mib for memory in measure(run, parking).values())
    except NoAnswer:
        raise
    except RuntimeFailure:
        return False


def why_no_room(run: Run, parking: Parking, status: ParkStatus) -> str:
    """Empty if its memory fits back now. No figures, since each new sentence is a row in the timeline."""
    try:
        measured = measure(run, parking)
    except NoAnswer:
        raise
    except RuntimeFailure:
        return "gShare cannot see just now whether its cards are free."
    # Its figure is an upper bound, which can pass what an empty card has.
    if all(memory.free_mib >= min(status.card_mib, memory.total_mib - IDLE_CARD_MIB) for memory in measured.values()):
        return ""
    return "Something else still holds the memory that it needs on its cards."
