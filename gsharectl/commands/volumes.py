from argparse import Namespace

from gsharectl import output
from gsharectl.api import Row
from gsharectl.client import lookup
from gsharectl.client.sessions import Session
from gsharectl.client.volumes import Volume, VolumeShare
from gsharectl.commands.common import signed_in
from gsharectl.errors import Exit, Failure


def list_(args: Namespace) -> None:
    def cells(row: Volume) -> list[object]:
        name = f"{row['name']} (deleted)" if row["deleted_at"] else row["name"]
        place = [row["holder"], row["group_name"], row["cluster_name"]]
        return [name, _size(row), *place, output.money(row["monthly_cost"]), row["id"]]

    volumes = signed_in().volumes.list(deleted=args.all)
    output.table(args, volumes, map(cells, volumes), "NAME SIZE WHOSE GROUP CLUSTER PER-MONTH ID")


def show(args: Namespace) -> None:
    volumes = signed_in().volumes
    row = volumes.get(args.volume)
    facts = {"Name": row["name"], "Id": row["id"], "Kind": row["kind"], "Whose": row["holder"], "Size": _size(row)}
    facts |= {"Group": row["group_name"], "Cluster": row["cluster_name"], "Path": f"~/volumes/{row['folder']}"}
    facts |= {"Per month": output.money(row["monthly_cost"]), "Erased after": output.moment(row["purge_due_at"])}
    facts |= {"Shared with": "; ".join(map(_whom, volumes.shares(row)))}
    output.table(args, row, [fact for fact in facts.items() if fact[1]])


def create(args: Namespace) -> None:
    place = {"storage_class": args.storage_class, "cluster": args.cluster, "group": args.group}
    volume = signed_in().volumes.create(args.name, args.size, personal=not args.of_group, **place)
    text = f"Made {_priced(volume)}. Sessions that mount it find it at ~/volumes/{volume['folder']}."
    output.result(args, volume, text)


def grow(args: Namespace) -> None:
    volume = signed_in().volumes.grow(args.volume, args.size)
    output.result(args, volume, f"Grew {_priced(volume)}.")


def mount(args: Namespace) -> None:
    client = signed_in()
    volume, session = client.volumes.get(args.volume), client.sessions.get(args.session)
    session = client.sessions.set_volumes(session, list(dict.fromkeys([*_kept_by(session), volume["id"]])))
    path = next(each["path"] for each in session["volume_paths"] if each["volume"] == volume["id"])
    output.result(args, session, f"{session['name']} finds {volume['name']} at {path} from its next start.")


def unmount(args: Namespace) -> None:
    sessions = signed_in().sessions
    session = sessions.get(args.session)
    # Among the session's own, since the person may no longer see the volume itself.
    mounted: list[Row] = [{"id": each["volume"], **each} for each in session["volume_paths"]]
    if not mounted:
        raise Failure(Exit.NOT_FOUND, f"{session['name']} has no volumes.")
    volume = lookup.among(f"volume in {session['name']}", args.volume, mounted)
    session = sessions.set_volumes(session, [each for each in _kept_by(session) if each != volume["id"]])
    output.result(args, session, f"{session['name']} no longer mounts {volume['name']}.")


def share(args: Namespace) -> None:
    made = signed_in().volumes.share(
        args.volume, emails=args.emails, whole_group=args.group, writable=args.writable, group=args.in_group
    )
    output.table(args, made, [(f"Shared with {_whom(row)}.",) for row in made])


def unshare(args: Namespace) -> None:
    volumes = signed_in().volumes
    volume = volumes.get(args.volume)
    ended = volumes.unshare(volume, emails=args.emails, whole_group=args.group)
    output.table(args, ended, [(f"Stopped sharing with {_whom(row)}.",) for row in ended])
    if left := volumes.shares(volume):
        output.remark(f"It is still shared with {'; '.join(map(_whom, left))}.")


def remove(args: Namespace) -> None:
    volume = signed_in().volumes.remove(args.volume)
    until = output.moment(volume["purge_due_at"])
    output.result(args, volume, f"Deleted {volume['name']}." + (f" It can be restored until {until}." if until else ""))


def restore(args: Namespace) -> None:
    volume = signed_in().volumes.restore(args.volume)
    output.result(args, volume, f"Restored {_priced(volume)}.")


def erase(args: Namespace) -> None:
    volume = signed_in().volumes.erase(args.volume)
    output.result(args, volume, f"The files of {volume['name']} are being erased.")


def quota(args: Namespace) -> None:
    use = signed_in().volumes.quota()
    row = [
        None if gib is None else f"{gib} GiB" for gib in (use["volumes_gib"], use["workspaces_gib"], use["limit_gib"])
    ]
    output.table(args, use, [row], "VOLUMES WORKSPACES LIMIT")


def classes(args: Namespace) -> None:
    catalog = signed_in().catalog
    found, clusters = catalog.storage_classes(), {row["id"]: row["name"] for row in catalog.clusters()}
    rows = [
        [row["name"], clusters.get(row["cluster"]), "any" if row["any_node"] else "one", float(row["monthly_rate"])]
        for row in found
    ]
    output.table(args, found, rows, "NAME CLUSTER NODES PER-GIB-MONTH")


def _kept_by(session: Session) -> list[str]:
    """Choosing one that it has lost would be refused."""
    return [each["volume"] for each in session["volume_paths"] if not each["is_lost"]]


def _size(volume: Volume) -> str | None:
    return f"{volume['size_gib']} GiB" if volume["size_gib"] else None


def _priced(volume: Volume) -> str:
    facts = [_size(volume), f"{output.money(volume['monthly_cost'])} credits a month"]
    return f"{volume['name']} ({', '.join(filter(None, facts))})"


def _whom(row: VolumeShare) -> str:
    return f"{row['email'] or 'its group'} ({'read-write' if row['writable'] else 'read-only'})"
