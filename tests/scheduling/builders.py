from apps.scheduling.demand import Demand
from apps.scheduling.snapshot import Card, GpuRequest, Machine, Request


def machine(name, *used, model="A", cpus=8, **facts):
    """It has a card for each amount that is in use."""
    cards = tuple(
        Card(f"{name}{index}", model, 10, used_memory_milli=milli, used_cores_milli=milli, used_slots=int(milli > 0))
        for index, milli in enumerate(used)
    )
    return Machine(name, name, "cluster", 1000 * cpus, 8192, cards, **facts)


def request(share=None, count=1, models="A", cpus=1, **facts):
    gpu = share and GpuRequest(models[0], count, share, share, frozenset(models[1:]))
    return Request(1000 * cpus, 1024, frozenset({"cluster"}), gpu, **facts)


def demand_of(*requests):
    demand = Demand()
    for past in requests:
        demand.learn(past)
    return demand
