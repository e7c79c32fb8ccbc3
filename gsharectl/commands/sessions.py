from argparse import Namespace
from collections.abc import Callable, Mapping
from typing import Any, cast

from gsharectl import output
from gsharectl.api import Deadline
from gsharectl.client import Client, lookup, orders
from gsharectl.client.jobs import UNFINISHED, Job
from gsharectl.client.sessions import Session
from gsharectl.client.sweeps import Sweep
from gsharectl.commands import sweeps, wording
from gsharectl.commands.common import detaching, each_of, is_to_wait, narrator, order_of, signed_in
from gsharectl.errors import Exit, Failure

_OFF_ITS_CARDS = ("parked", "resuming")


def list_(args: Namespace) -> None:
    def cells(row: Session) -> list[object]:
        rate = client.sessions.parking(row)["hourly_rate"] if row["state"] in _OFF_ITS_CARDS else row["hourly_rate"]
        spent = [output.money(rate), output.money(row["cost"])]
        return [row["name"], row["state"], wording.gpu(row), *spent, row["id"]]

    client = signed_in()
    sessions = client.sessions.list(terminated=args.all)
    output.table(args, sessions, map(cells, sessions), "NAME STATE GPU PER-HOUR COST ID")


def show(args: Namespace) -> None:
    client = signed_in()
    row = lookup.session_job_or_sweep(client.api, args.target)
    if lookup.is_sweep(row):
        sweeps.show(args, cast(Sweep, row))
        return
    facts = {"Name": row["name"], "Id": row["id"], "State": row["state"], "Reason": row["reason"]}
    if lookup.is_job(row):
        row["size"] = size = client.jobs.size(row)
        facts |= {"State": wording.job_state(cast(Job, row)), "Command": row["command_line"]}
        facts |= {"Directory": row["directory"], "Session": row["session"], "GPU": wording.gpu(size) or "none"}
        facts |= {"CPUs": f"{float(size['cpus']):g}", "Memory": output.memory(size["memory_mib"])}
        facts |= {"Image": size["image_name"] or size["image_reference"]}
        facts |= {"Exit code": row["exit_code"], "Attempt": row["attempt"], "Place": wording.place(cast(Job, row))}
        facts |= {"Sweep": row["sweep"], "After": ", ".join(row["after"]), "After any": ", ".join(row["after_any"])}
        facts |= wording.files(cast(Job, row))
        facts |= {"Variables": " ".join(f"{name}={value}" for name, value in row["env"].items())}
        facts |= {"Time limit": row["time_limit_seconds"] and output.duration(row["time_limit_seconds"])}
    else:
        facts |= {"GPU": wording.gpu(row), "Preset": row["preset_name"], "Image": row["image_name"]}
        facts |= {"Disk": f"{row['workspace_gib']} GiB", "Apps": ", ".join(row["apps"])}
        facts |= {"Volumes": ", ".join(map(_volume, row["volume_paths"]))}
        facts |= {"Job": row["job"], "Per hour": output.money(row["hourly_rate"])}
        facts |= {"Stops at": output.moment(row["planned_stop_at"]), "Mode": "safe" if row.get("safe_mode") else None}
        facts |= {"Erased after": output.moment(row["purge_due_at"])}
    session = client.sessions.get(row["session"]) if lookup.is_job(row) and row["state"] == "running" else row
    facts |= {"Spot": "yes" if row.get("spot") else None, "Gives way at": output.moment(session.get("gives_way_at"))}
    if row["state"] in _OFF_ITS_CARDS:
        parking = client.sessions.parking(row)
        facts |= {"Per hour": output.money(parking["hourly_rate"]), "Stops at": output.moment(parking["pause_at"])}
        facts |= {"Cards": parking["cards_reason"]}
    facts |= {"Cost": output.money(row["cost"]), "Ran for": output.duration(row["running_seconds"])}
    facts |= {"Created": output.moment(row["created_at"])}
    output.table(args, row, [fact for fact in facts.items() if fact[1] not in (None, "")])


def start(args: Namespace) -> None:
    client = signed_in()
    session = client.sessions.start(args.name, **order_of(args, orders.SessionOrder))
    report(client, args, session, through=("queued", "starting"), to=("running",))


def resume(args: Namespace) -> None:
    client = signed_in()
    session = client.sessions.resume(args.session, safe_mode=args.safe_mode, **order_of(args, orders.Size))
    report(client, args, session, through=("queued", "starting", "parking", "resuming"), to=("running",))


def park(args: Namespace) -> None:
    client = signed_in()
    report(client, args, client.sessions.park(args.session), through=("parking",), to=("parked",))


def pause(args: Namespace) -> None:
    client = signed_in()
    session = _stop(client, client.sessions.get(args.session), client.sessions.pause)
    report(client, args, session, through=("pausing",), to=("paused", "failed"))


def terminate(args: Namespace) -> None:
    client, deadline = signed_in(), Deadline(args.timeout)
    asked = map(client.sessions.get, args.sessions)
    with each_of(asked, lambda session: _stop(client, session, client.sessions.terminate)) as sessions:
        for session in sessions:
            report(client, args, session, through=("terminating",), to=("terminated",), deadline=deadline)


def restore(args: Namespace) -> None:
    session = signed_in().sessions.restore(args.session)
    output.result(args, session, wording.of_session(session))


def open_(args: Namespace) -> None:
    import webbrowser

    if args.path and not args.port:
        raise Failure(Exit.USAGE, "--path goes with --port.")
    url = signed_in().sessions.link(args.target, app=args.app, port=args.port, path=args.path)
    may_open = not (args.print or args.json) and url.startswith(("https://", "http://"))
    if may_open and webbrowser.open(url):
        output.remark(f"Opened {args.target} in your browser.")
    else:
        output.result(args, {"url": url}, url)


def address(args: Namespace) -> None:
    url = signed_in().sessions.address(args.target, port=args.port)
    output.result(args, {"url": url}, url)


def disk(args: Namespace) -> None:
    sessions = signed_in().sessions
    usage = sessions.grow(args.session, args.grow) if args.grow else sessions.disk(args.session)
    workspace = {**usage, "name": "workspace", "size_gib": usage["workspace_gib"]}
    disks: list[Mapping[str, Any]] = [workspace, *usage["volumes"]]
    output.table(args, usage, map(_disk_cells, disks), "DISK SIZE USED FREE FULL MEASURED")
    if args.json:
        return
    if usage["growing_from_gib"]:
        output.remark(f"The workspace is growing from {usage['growing_from_gib']} GiB.")
    for row in disks:
        if row["size_enforced"] is False:
            output.remark(f"The size of {row['name']} is not enforced: its figures are those of a larger disk.")


def report(
    client: Client,
    args: Namespace,
    session: Session,
    *,
    through: tuple[str, ...],
    to: tuple[str, ...],
    deadline: Deadline | None = None,
) -> None:
    """Print where a session stands. With --wait, that is after the states in `through`, and must be one in `to`."""
    if is_to_wait(args):
        if session["state"] in through:
            (say := narrator(args, wording.of_session))(session)
            with detaching(f"See `gsharectl show {session['id']}`."):
                session = client.sessions.wait(session, timeout=deadline or args.timeout, on_wait=say, through=through)
        if session["state"] not in to:
            raise Failure(Exit.ENDED_OTHERWISE, wording.of_session(session), details={"session": session})
    text = wording.of_session(session)
    if "running" in to and session["state"] in (*through, *to):
        text += f" ({wording.gpu(session) or 'No GPU'}, {output.money(session['hourly_rate'])} credits an hour)"
        text = f"{text} {wording.giving_way(session)}".rstrip()
    output.result(args, session, text)


def _stop(client: Client, session: Session, act: Callable[[Session], Session]) -> Session:
    """Pause or terminate it, and say which jobs that cancels."""
    # Jobs that wait for others have not taken the session yet, and a pause leaves those alone.
    states = UNFINISHED if session["job"] or act == client.sessions.terminate else ()
    jobs = {job["id"]: job for state in states for job in client.jobs.list(session=session, state=state)}
    stopped = act(session)
    if labels := [wording.job_label(jobs[job_id]) for job_id in sorted(jobs)]:
        count = "the job" if len(labels) == 1 else f"the {len(labels)} jobs"
        output.remark(f"This cancels {count} of {session['name']}: {lookup.listed(labels, ', ')}.")
    return stopped


def _disk_cells(row: Mapping[str, Any]) -> list[str | None]:
    used, free = (None if row[key] is None else f"{row[key] / 2**30:.1f} GiB" for key in ("used_bytes", "free_bytes"))
    size, full = row["size_gib"] and f"{row['size_gib']} GiB", None if row["percent"] is None else f"{row['percent']}%"
    return [row["name"], size, used, free, full, output.moment(row["measured_at"]) or "not yet"]


def _volume(path: Mapping[str, Any]) -> str:
    where = "(deleted or no longer shared, so it starts without it)" if path["is_lost"] else f"at {path['path']}"
    return f"{path['name']} {where}"
