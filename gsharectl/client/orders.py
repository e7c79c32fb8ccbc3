"""From what a person asks for to the API's fields. Each key is also the `dest` of a flag, and None is left out."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from gsharectl import amounts
from gsharectl.api import Api, Row
from gsharectl.client import lookup
from gsharectl.client.lookup import Ref
from gsharectl.client.subject import given, several
from gsharectl.client.volumes import Volumes
from gsharectl.errors import Exit, Failure

Workdir = str | os.PathLike[str] | Mapping[str, Any]  # A folder, or what `client.projects.send` gave.
Setting = str | int | float


class Size(TypedDict, total=False):
    gpu: float | str | None
    model: str | Sequence[str] | None
    image: Ref | None
    preset: Ref | None
    spot: bool | None


class Workspace(TypedDict, total=False):
    cluster: str | None
    group: str | None
    disk_gib: int | None
    volumes: Sequence[Ref] | None


class SessionOrder(Size, Workspace, total=False):
    pass


class JobOrder(Size, Workspace, total=False):
    session: Ref | None
    name: str | None
    cwd: str | None
    requeue: bool | None
    rm: bool | None
    env: Mapping[str, Setting] | None
    time: str | None
    after: Ref | Sequence[Ref] | None
    after_any: Ref | Sequence[Ref] | None
    workdir: Workdir | None
    setup: str | None
    setup_inputs: str | Sequence[str] | None


def check_keys(order: Mapping[str, object], kind: type) -> None:
    """Python does not check `**order`, and a mistyped `gpu` must not quietly start a session without one."""
    if unknown := order.keys() - kind.__annotations__.keys():
        raise TypeError(f"There is no option {min(unknown)!r}. Choose from: {', '.join(kind.__annotations__)}.")


def check_job(order: JobOrder) -> None:
    """What can be refused before anything is sent."""
    if order.get("session") and any(order.get(key) for key in ("rm", *Workspace.__annotations__)):
        raise Failure(Exit.USAGE, "--rm, --cluster, --group, --disk and --volume are for a new workspace, not --in.")
    if order.get("setup_inputs") and not (order.get("setup") and order.get("workdir")):
        raise Failure(Exit.USAGE, "--setup-input names what a --setup depends on, in the folder of --workdir.")


def job(api: Api, command: str | Sequence[str], order: JobOrder) -> Row:
    check_job(order)
    fields = given(command=command if isinstance(command, str) else list(command), name=order.get("name"))
    fields |= given(directory=order.get("cwd"), requeue=order.get("requeue"), time=order.get("time"))
    if env := order.get("env"):
        fields["env"] = {name: str(value) for name, value in env.items()}
    for key, refs in {"after": order.get("after"), "after_any": order.get("after_any")}.items():
        if awaited := several(refs):
            fields[key] = [_awaited_id(api, lookup.id_or_name(ref)) for ref in awaited]
    if (session := order.get("session")) is not None:
        # Not sized from the session, which may now have the size of the job before.
        fields |= {"session": lookup.session(api, lookup.id_or_name(session))["id"]} | size(order)
    else:
        fields |= given(discard_workspace=order.get("rm")) | size(order) | workspace(api, order)
    return fields | _shipment(api, order)  # Last, so that nothing is sent for an order that is refused here.


def _awaited_id(api: Api, text: str) -> str:
    return lookup.as_id("job", text) or lookup.as_id("swp", text) or str(lookup.job_or_sweep(api, text)["id"])


def _shipment(api: Api, order: JobOrder) -> Row:
    fields = given(setup=order.get("setup"), setup_inputs=several(order.get("setup_inputs")) or None)
    return fields | project(api, order.get("workdir"))


def project(api: Api, workdir: Workdir | None) -> Row:
    if workdir is None:
        return {}
    from gsharectl.client.projects import Projects

    return {"project": (workdir if isinstance(workdir, Mapping) else Projects(api).send(workdir))["id"]}


def size(order: Size, session: Mapping[str, Any] | None = None) -> Row:
    """For an existing session, what is not named stays as it is."""
    named = given(image=order.get("image"), preset=order.get("preset"))
    fields: Row = {key: lookup.id_or_name(ref) for key, ref in named.items()}
    if (spot := order.get("spot")) is not None:
        fields["spot"] = spot
    amount = None if (asked := order.get("gpu")) is None else amounts.gpu(asked)
    models = several(order.get("model"))
    if amount is None and models and session and (gpu := session["gpu"]):
        amount = {key: gpu[key] for key in (["count"] if gpu["count"] > 1 else ["share", "core_share"])}
    if models and not amount:
        raise Failure(Exit.USAGE, "Say how much of that model you want, such as --gpu 1/4.")
    if amount is None:
        return fields
    if not amount:
        return fields | {"gpu": None}
    return fields | {"gpu": given(offerings=models or None, **amount)}


def workspace(api: Api, order: Workspace) -> Row:
    fields = given(cluster=order.get("cluster"), workspace_gib=order.get("disk_gib"))
    if group := order.get("group"):
        fields["group"] = lookup.group_id(api, group)
    if volumes := several(order.get("volumes")):
        fields["volumes"] = [Volumes(api).get(volume)["id"] for volume in volumes]
    return fields
