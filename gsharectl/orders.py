"""From the flags for a size and a workspace to the API's fields."""

import re
from argparse import Namespace

from gsharectl import lookup
from gsharectl.api import Api, Row
from gsharectl.errors import Exit, Failure

MAX_MODELS = 32


def given(**fields: object) -> Row:
    return {name: value for name, value in fields.items() if value is not None}


def size(api: Api, args: Namespace, session: Row | None = None) -> Row:
    """For an existing session, what is not named stays as it is."""
    fields, amount = given(image=args.image, preset=args.preset), args.gpu
    if amount is None and args.model and session and (gpu := session["gpu"]):
        amount = {key: gpu[key] for key in (["count"] if gpu["count"] > 1 else ["share", "core_share"])}
    if args.model and not amount:
        raise Failure(Exit.USAGE, "Say how much of that model you want, such as --gpu 1/4.")
    if amount is None:
        return fields
    if not amount:
        return fields | {"gpu": None}
    kept = session["offerings"] if session and not args.model else None
    return fields | {"gpu": {"offerings": kept or _offerings(api, args.model), **amount}}


def workspace(api: Api, args: Namespace) -> Row:
    fields = given(cluster=args.cluster, workspace_gib=args.disk)
    if args.group == "own":
        fields["group"] = args.group
    elif args.group:
        fields["group"] = lookup.among("group", args.group, api.rows("/groups"))["id"]
    if args.volume:
        volumes = list(api.rows("/volumes"))
        fields["volumes"] = [lookup.among("volume", name, volumes)["id"] for name in args.volume]
    return fields


def _offerings(api: Api, wanted: list[str] | None) -> list[str]:
    offered = [row for row in api.rows("/offerings") if row["enabled"]]
    if wanted:
        chosen = [row for text in wanted for row in _matching(text, offered)]
    else:
        usable = {row["offering"] for row in api.get("/capacity")["results"] if row["cards"]}
        chosen = [row for row in offered if row["id"] in usable] or offered  # Their nodes may only be away.
        chosen = [row for row in chosen if not row["simulated"]] or chosen
    if not chosen:
        raise Failure(Exit.REFUSED, "No GPU model is on offer.", "no_such_hardware")
    chosen.sort(key=lambda row: float(row["hourly_rate"]))
    return list(dict.fromkeys(row["id"] for row in chosen))[:MAX_MODELS]


def _matching(text: str, offered: list[Row]) -> list[Row]:
    """By whole words, so that A10 is not A100."""
    rows = [row for row in offered if text in (row["id"], row["gpu_model"])]
    rows = rows or [row for row in offered if set() < _words(text) <= _words(row["gpu_model"])]
    if not rows:
        models = ", ".join(row["gpu_model"] for row in offered) or "none"
        raise Failure(Exit.NOT_FOUND, f"No GPU model matches {text!r}. On offer: {models}.")
    return rows


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))
