"""The sentences that tell a person why their request was not placed."""

from apps.scheduling.decisions import Impossible, Wait
from apps.scheduling.snapshot import GpuRequest, Machine, Request

NAMES_SHOWN = 3

SPOT_PARKS = "Waiting for spot work to be parked, which makes room for it."
SPOT_SAVES = "Waiting for spot work to save and stop, which makes room for it."
PARKED_PAUSES = "Waiting a few minutes for a parked session to be warned and paused, which makes room for it."
KEPT_FOR_OTHERS = Wait("Waiting for room. What is free is booked, or kept for a parked session that is coming back.")
BOOKED_ELSEWHERE = Wait(
    "Waiting for room. The cards that are booked for you are on a node that cannot reach its files. "
    "A new session can have them."
)
HOME_BUSY = Wait("Waiting for its cards, which other work is using.")
HOME_BOOKED = Wait("Waiting for its cards, which somebody else has booked.")
HOME_OUT_OF_SERVICE = Wait("Waiting for its cards, which are out of service.")


def no_node(request: Request) -> Impossible:
    if request.node_names == frozenset():
        return Impossible("Its workspace and its volumes are tied to different nodes, at least while those are in use.")
    if request.node_names and request.clusters:
        return Impossible(f"Its files are on {_names(request)}, which is no longer in its cluster.")
    if request.node_names:
        return Impossible(f"Its files are on {_names(request)}, whose cluster is not open to you.")
    return Impossible("There is no node that you may use. An admin has to add one.")


def dedicated_to_others(request: Request, otherwise: Impossible | None) -> Impossible:
    """Whose they are is not for everyone to know. `otherwise` is what is wrong with the rest, if there are any."""
    if otherwise:
        why = f"{otherwise.reason} The nodes that could run it are dedicated to other groups."
    elif request.node_names:
        why = f"Its files are on {_names(request)}, which is dedicated to another group. They are kept there."
        return Impossible(f"{why} Ask an admin to open it to your group.")
    else:
        why = "Every node that it could go to is dedicated to another group."
    return Impossible(f"{why} Ask an admin to open one to your group.")


def kept_to_own_nodes(otherwise: Impossible | None) -> Impossible:
    why = "A shared node could run it, but a policy keeps your group to its own nodes. An admin can change that."
    return Impossible(f"{otherwise.reason} {why}" if otherwise else why)


def too_few_cards(request: Request, gpu: GpuRequest, most: int) -> Impossible:
    return _impossible(
        request, f"No node that you may use has {gpu.count} × {gpu.model_names}: the most on one node is {most}."
    )


def too_few_devices(request: Request, name: str, count: int, most: int) -> Impossible:
    beside = f" beside {request.gpu.model_names}" if request.gpu else ""
    return _impossible(request, f"No suitable node has {count} × {name}{beside}: the most on one node is {most}.")


def driver_too_old(request: Request, gpu: GpuRequest, newest: int) -> Impossible:
    return _impossible(
        request,
        f"The image needs a driver for CUDA {request.cuda_major}, "
        f"but the newest beside a {gpu.model_names} is for CUDA {newest}.",
    )


def too_large(request: Request, largest: Machine) -> Impossible:
    return _impossible(request, f"No suitable node has {_size(request)}: the largest has {_size(largest)}.")


def nodes_closed(request: Request) -> Wait:
    return _wait(request, "a suitable node to be available again")


def cards_busy(request: Request) -> Wait:
    return _wait(request, f"{request.gpu} to come free{_beside_devices(request)}")


def cards_out_of_service(request: Request) -> Wait:
    return _wait(request, f"{request.gpu}: the cards that it needs are out of service")


def devices_unhealthy(request: Request, name: str, count: int, most: int) -> Wait:
    return _wait(request, f"{count} × {name} to be healthy: the most on a suitable node now is {most}")


def devices_busy(request: Request) -> Wait:
    return _wait(request, f"{_devices(request)} to come free")


def hosts_busy(request: Request) -> Wait:
    return _wait(request, f"{_size(request)} to come free on a suitable node{_beside_devices(request)}")


def _impossible(request: Request, why: str) -> Impossible:
    tied = f" The workspace is tied to {_names(request)}, where its files are." if request.node_names else ""
    return Impossible(why + tied)


def _wait(request: Request, what: str) -> Wait:
    tied = f" It can run only on {_names(request)}, where its files are." if request.node_names else ""
    return Wait(f"Waiting for {what}.{tied}")


def _devices(request: Request) -> str:
    return " and ".join(f"{count} × {name}" for name, count in request.resources)


def _beside_devices(request: Request) -> str:
    return f" beside {_devices(request)}" if request.resources else ""


def _names(request: Request) -> str:
    return " or ".join(sorted(request.node_names or ())[:NAMES_SHOWN])


def _size(sized: Request | Machine) -> str:
    return f"{sized.cpu_millis / 1000:g} CPUs and {sized.memory_mib / 1024:.1f} GiB of memory"
