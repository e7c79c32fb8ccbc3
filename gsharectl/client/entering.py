"""Reaching what listens in a session or in a running job."""

from collections.abc import Mapping
from typing import Any

from gsharectl.api import READ_RETRY_SECONDS, Api
from gsharectl.client import lookup
from gsharectl.client.subject import given
from gsharectl.errors import Exit, Failure


def link(api: Api, text: str, *, app: str | None, port: int | None, path: str | None) -> str:
    target = lookup.to_enter(api, text)
    choice = given(app=app, port=_port_of(target, port, app=app), path=path)
    return str(api.post(f"{lookup.path_of(target)}/connect", choice, READ_RETRY_SECONDS)["url"])


def address(api: Api, text: str, *, port: int | None) -> str:
    target = lookup.to_enter(api, text)
    return str(api.get(f"{lookup.path_of(target)}/address", port=_port_of(target, port))["url"])


def _port_of(target: Mapping[str, Any], port: int | None, *, app: str | None = None) -> int | None:
    """Someone who has been given just one port need not name it."""
    if lookup.is_job(target) and not port:
        raise Failure(Exit.USAGE, "A job has no apps. Give --port.")
    shared = target.get("ports", ())
    return next(iter(shared)) if len(shared) == 1 and not (port or app) else port
