"""Node and pod lists in the format of Alibaba's GPU trace of 2023."""

from dataclasses import dataclass
from pathlib import Path

from apps.scheduling.snapshot import WHOLE_CARD, Card, Machine
from apps.scheduling.trace_tables import Row, read_rows

CLUSTER = "trace"
MAX_NODES = 10_000
MAX_PODS = 200_000
MAX_CARDS_PER_NODE = 16
MAX_MODELS = 64
MAX_AMOUNT = 10**9
MAX_SECONDS = 10**12
SLOTS_PER_CARD = WHOLE_CARD  # The trace sets no limit on how many pods share a card.


@dataclass(frozen=True)
class TracePod:
    name: str
    cpu_millis: int
    memory_mib: int
    gpu_count: int
    gpu_milli: int  # Of each card.
    models: frozenset[str] = frozenset()  # Empty if any will do.
    created: int | None = None
    scheduled: int | None = None
    deleted: int | None = None


def read_nodes(path: Path | str) -> list[Machine]:
    """Empty machines, in the file's order. Raises `BadTrace`."""
    machines: dict[str, Machine] = {}
    models: set[str] = set()
    for row in read_rows(Path(path), ("sn", "cpu_milli", "memory_mib", "gpu", "model"), MAX_NODES):
        machine = _machine(row)
        if machine.id in machines:
            raise row.error(f"the node {machine.id} is listed twice.")
        models.update(card.model for card in machine.cards)
        if len(models) > MAX_MODELS:
            raise row.error(f"the file may have at most {MAX_MODELS} models.")
        machines[machine.id] = machine
    return list(machines.values())


def read_pods(path: Path | str) -> list[TracePod]:
    """In the file's order. Raises `BadTrace`."""
    required = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
    return [_pod(row) for row in read_rows(Path(path), required, MAX_PODS)]


def _machine(row: Row) -> Machine:
    name, model, count = row.text("sn"), row.text("model"), row.number("gpu", MAX_CARDS_PER_NODE)
    if not name:
        raise row.error("sn is empty. Give each node a name.")
    if count and not model:
        raise row.error("model is empty, but the node has cards.")
    return Machine(
        id=name,
        name=name,
        cluster=CLUSTER,
        cpu_millis=row.number("cpu_milli", MAX_AMOUNT),
        memory_mib=row.number("memory_mib", MAX_AMOUNT),
        cards=tuple(Card(f"{name}/{index}", model, SLOTS_PER_CARD) for index in range(count)),
    )


def _pod(row: Row) -> TracePod:
    count, milli = row.number("num_gpu", MAX_CARDS_PER_NODE), row.number("gpu_milli", WHOLE_CARD)
    if count and not milli:
        raise row.error(f"num_gpu is {count}, but gpu_milli is 0. A whole card is {WHOLE_CARD}.")
    if count > 1 and milli != WHOLE_CARD:
        raise row.error(f"a pod with several cards takes them whole, so gpu_milli must be {WHOLE_CARD}.")
    return TracePod(
        name=row.text("name"),
        cpu_millis=row.number("cpu_milli", MAX_AMOUNT),
        memory_mib=row.number("memory_mib", MAX_AMOUNT),
        gpu_count=count,
        gpu_milli=milli if count else 0,
        models=frozenset(filter(None, map(str.strip, row.text("gpu_spec").split("|")))),
        created=row.optional_number("creation_time", MAX_SECONDS),
        scheduled=row.optional_number("scheduled_time", MAX_SECONDS),
        deleted=row.optional_number("deletion_time", MAX_SECONDS),
    )
