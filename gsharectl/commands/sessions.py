import shlex
from argparse import Namespace

from gsharectl import lookup, orders, output, watching
from gsharectl.api import READ_RETRY_SECONDS, Api, Row
from gsharectl.errors import Exit, Failure


def list_(args: Namespace) -> None:
    api = Api.signed_in()
    sessions = [row for row in api.rows("/sessions", owner=api.me["id"]) if args.all or row["state"] != "terminated"]
    rows = [
        (row["name"], row["state"], _gpu(row), output.money(row["hourly_rate"]), output.money(row["cost"]), row["id"])
        for row in sessions
    ]
    output.table(args, sessions, rows, "NAME STATE GPU PER-HOUR COST ID")


def show(args: Namespace) -> None:
    row = lookup.session_or_job(Api.signed_in(), args.target)
    facts = {"Name": row["name"], "Id": row["id"], "State": row["state"], "Reason": row["reason"]}
    if lookup.is_job(row):
        facts |= {"Command": shlex.join(row["command"]), "Directory": row["directory"], "Session": row["session"]}
        facts |= {"Exit code": row["exit_code"], "Attempt": row["attempt"]}
    else:
        facts |= {"GPU": _gpu(row), "Disk": f"{row['workspace_gib']} GiB", "Apps": ", ".join(row["apps"])}
        facts |= {"Job": row["job"], "Per hour": output.money(row["hourly_rate"])}
        facts |= {"Stops at": output.moment(row["planned_stop_at"]), "Mode": "safe" if row.get("safe_mode") else None}
    facts |= {"Cost": output.money(row["cost"]), "Ran for": output.duration(row["running_seconds"])}
    facts |= {"Created": output.moment(row["created_at"])}
    output.table(args, row, [fact for fact in facts.items() if fact[1] not in (None, "")])


def start(args: Namespace) -> None:
    api = Api.signed_in()
    session = api.post("/sessions", {"name": args.name, **orders.size(api, args), **orders.workspace(api, args)})
    _report(api, args, session, through=("queued", "starting"), to=("running",))


def resume(args: Namespace) -> None:
    api = Api.signed_in()
    session = lookup.session(api, args.session)
    safe_mode = {"safe_mode": True} if args.safe_mode else {}
    session = api.post(f"/sessions/{session['id']}/resume", orders.size(api, args, session) | safe_mode)
    _report(api, args, session, through=("queued", "starting"), to=("running",))


def pause(args: Namespace) -> None:
    api = Api.signed_in()
    session = api.post(f"/sessions/{lookup.session(api, args.session)['id']}/pause")
    _report(api, args, session, through=("pausing",), to=("paused", "failed"))


def terminate(args: Namespace) -> None:
    api = Api.signed_in()
    session = api.post(f"/sessions/{lookup.session(api, args.session)['id']}/terminate")
    _report(api, args, session, through=("terminating",), to=("terminated",))


def open_(args: Namespace) -> None:
    import webbrowser

    if args.path and not args.port:
        raise Failure(Exit.USAGE, "--path goes with --port.")
    api = Api.signed_in()
    target = lookup.to_enter(api, args.target)
    choice = orders.given(app=args.app, port=_port_of(target, args.port, app=args.app), path=args.path)
    link = api.post(f"{lookup.path_of(target)}/connect", choice, READ_RETRY_SECONDS)
    may_open = not (args.print or args.json) and link["url"].startswith(("https://", "http://"))
    if may_open and webbrowser.open(link["url"]):
        output.remark(f"Opened {target['name']} in your browser.")
    else:
        output.result(args, link, link["url"])


def address(args: Namespace) -> None:
    api = Api.signed_in()
    target = lookup.to_enter(api, args.target)
    answer = api.get(f"{lookup.path_of(target)}/address", port=_port_of(target, args.port))
    output.result(args, answer, answer["url"])


def disk(args: Namespace) -> None:
    api = Api.signed_in()
    path = f"/sessions/{lookup.session(api, args.session)['id']}/disk"
    usage = api.post(path, {"workspace_gib": args.grow}) if args.grow else api.get(path)
    disks = [usage | {"name": "workspace", "size_gib": usage["workspace_gib"]}, *usage["volumes"]]
    output.table(args, usage, map(_disk_cells, disks), "DISK SIZE USED FREE FULL MEASURED")
    if args.json:
        return
    if usage["growing_from_gib"]:
        output.remark(f"The workspace is growing from {usage['growing_from_gib']} GiB.")
    for row in disks:
        if row["size_enforced"] is False:
            output.remark(f"The size of {row['name']} is not enforced: its figures are those of a larger disk.")


def _port_of(target: Row, port: int | None, *, app: str | None = None) -> int | None:
    """Someone who has been given just one port need not name it."""
    if lookup.is_job(target) and not port:
        raise Failure(Exit.USAGE, "A job has no apps. Give --port.")
    shared = target.get("ports", ())
    return next(iter(shared)) if len(shared) == 1 and not (port or app) else port


def _disk_cells(row: Row) -> list[str | None]:
    used, free = (None if row[key] is None else f"{row[key] / 2**30:.1f} GiB" for key in ("used_bytes", "free_bytes"))
    size, full = row["size_gib"] and f"{row['size_gib']} GiB", None if row["percent"] is None else f"{row['percent']}%"
    return [row["name"], size, used, free, full, output.moment(row["measured_at"]) or "not yet"]


def _report(api: Api, args: Namespace, session: Row, *, through: tuple[str, ...], to: tuple[str, ...]) -> None:
    if watching.is_asked_for(args):
        with watching.detaching(f"See `gsharectl show {session['id']}`."):
            session = watching.Watcher(api, args).outlast(session, through)
        if session["state"] not in to:
            raise Failure(Exit.ENDED_OTHERWISE, watching.describe(session), details={"session": session})
    text = watching.describe(session)
    if "running" in to and session["state"] in (*through, *to):
        size = _gpu(session) or "No GPU"
        text += f" ({size}, {output.money(session['hourly_rate'])} credits an hour)"
    output.result(args, session, text)


def _gpu(session: Row) -> str | None:
    if not (gpu := session["gpu"]):
        return None
    amount = gpu["count"] if gpu["count"] > 1 else f"{gpu['share']:g}"
    is_open = len(session["offerings"]) > 1 and session["state"] not in ("starting", "running", "pausing")
    model = f"any of {len(session['offerings'])} models" if is_open else gpu["gpu_model"]
    return f"{amount} × {model}"
