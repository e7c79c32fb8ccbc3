"""A target's password and header values. They are kept in the secret store, and the spec shows them as hidden."""

import json
from dataclasses import replace

from django.core.exceptions import ValidationError

from apps.core import secret_store
from apps.core.addresses import origin_of
from apps.monitoring.delivery.targets import HIDDEN, Target, Url


def store(target: Target | None) -> str:
    """Return the reference for the delivery's row."""
    if not (isinstance(target, Url) and (target.password or target.headers)):
        return ""
    secrets = {"origin": origin_of(target.url), "password": target.password, "headers": target.headers}
    return secret_store.put(json.dumps(secrets))


def revealed(target: Target, reference: str) -> Target:
    """Put stored values in place of hidden ones, but never for another host than they were given for."""
    if not (isinstance(target, Url) and HIDDEN in (target.password, *target.headers.values())):
        return target
    stored = json.loads(secret_store.get(reference)) if reference else {}
    if stored.get("origin") != origin_of(target.url):
        stored = {}
    password = stored.get("password") or HIDDEN if target.password == HIDDEN else target.password
    headers = {
        name: stored.get("headers", {}).get(name, HIDDEN) if value == HIDDEN else value
        for name, value in target.headers.items()
    }
    if HIDDEN in (password, *headers.values()):
        raise ValidationError(f"Give each value that reads {HIDDEN} again. None is stored for this host.")
    return replace(target, password=password, headers=headers)
