"""Tickets to a folder's files, which a gateway takes. One has no row, and its rights are asked for anew at each use."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote, urlencode

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.sessions.models import Session as SignIn
from django.utils import timezone

from apps.accounts.models import ApiToken, User
from apps.audit import services as audit
from apps.core import secret_store
from apps.core.errors import Forbidden
from apps.fleet.models import Cluster
from apps.runtimes.admissions import FILES_PATH, FileGrant, RelayRoute, digest_of_path
from apps.sessions.models import Session
from apps.sessions.services.access import Visitor
from apps.sessions.workspaces import folders
from apps.sessions.workspaces.folders import Folder
from apps.sessions.workspaces.services import file_servers
from apps.storage.models import Volume

LIFETIME = timedelta(hours=1)  # For beginning a request. One that is under way goes on.
_PURPOSE = "files"  # Other things are encrypted under the same key.


class BadTicket(Forbidden):
    code = "bad_ticket"


@dataclass(frozen=True)
class Ticket:
    url: str  # Of the folder's top. It ends in "/".
    ticket: str = field(repr=False)
    writable: bool
    expires_at: datetime


def issue(row: Session | Volume, visitor: Visitor) -> Ticket:
    """Nothing is started until it is used. It ends with the visitor's sign-in or token."""
    return _issue(folders.of(row, visitor.user), visitor, only_path="")


def download_link(row: Session | Volume, visitor: Visitor, path: str) -> str:
    """For a browser. It gets that one file, or that folder as a tar archive, and opens nothing else."""
    ticket = _issue(folders.of(row, visitor.user), visitor, only_path=digest_of_path(path := path.strip("/")))
    return f"{ticket.url}{quote(path, errors='surrogateescape')}?{urlencode({'ticket': ticket.ticket})}"


def origin_of(folder: Folder) -> str:
    domain = folder.cluster.served_domain if folder.cluster.has_own_gateway else None
    return domain.origin_for_files() if domain else str(settings.PUBLIC_URL)


def check(gateway: Cluster | None, ticket: str, *, is_under_way: bool = False) -> FileGrant:
    """`gateway` is the cluster whose own gateway asks, or None for the control plane's."""
    folder, only_path = _redeem(gateway, ticket, is_under_way=is_under_way)
    return FileGrant(folder.size_bytes, only_path)


def open_for(gateway: Cluster | None, ticket: str, *, adds: bool) -> RelayRoute:
    """As `file_servers.start`."""
    folder = _redeem(gateway, ticket, is_under_way=False)[0]
    server, cluster = file_servers.start(folder, adds=adds), folder.cluster
    return RelayRoute(
        run_id=server.status.ref.id,
        namespace=server.status.ref.namespace,
        relay_address=server.status.address if cluster.is_local or cluster.has_own_gateway else "",
        cluster_id=cluster.pk,
        credential=server.credential,
        countersign=server.countersign,
    )


def _issue(folder: Folder, visitor: Visitor, *, only_path: str) -> Ticket:
    expires_at, user = timezone.now() + LIFETIME, visitor.user
    facts = {
        "purpose": _PURPOSE,
        "folder": folder.id,
        "writable": folder.writable,
        "only_path": only_path,
        "user": user.pk,
        "standing": _standing(user, by_token=bool(visitor.token)),
        "token": visitor.token.pk if visitor.token else "",
        "sign_in": visitor.sign_in,
        "expires_at": expires_at.timestamp(),
    }
    kind = "session" if isinstance(folder.row, Session) else "volume"
    audit.record(f"{kind}.open_files", folder.row, actor=user, scope=folder.group)
    return Ticket(origin_of(folder) + FILES_PATH, secret_store.encrypt(json.dumps(facts)), folder.writable, expires_at)


def _redeem(gateway: Cluster | None, ticket: str, *, is_under_way: bool) -> tuple[Folder, str]:
    facts, now = _read(ticket), timezone.now()
    if facts["expires_at"] < now.timestamp() and not is_under_way:
        raise BadTicket("The ticket or the link has expired. Get another.")
    user = User.objects.filter(pk=facts["user"], is_active=True).first()
    if facts["token"]:
        shown = ApiToken.objects.usable().filter(pk=facts["token"]).exists()
    else:
        shown = SignIn.objects.filter(pk=facts["sign_in"], expire_date__gt=now).exists()
    model = Session if facts["folder"].startswith("ses_") else Volume
    row = model.objects.select_related("group", "cluster").filter(pk=facts["folder"]).first()
    if not (user and shown and row and facts["standing"] == _standing(user, by_token=bool(facts["token"]))):
        raise BadTicket("The ticket has ended with the sign-in or the token that asked for it.")
    folder = folders.of(row, user)
    if folder.cluster != gateway if gateway else folder.cluster.has_own_gateway:
        raise BadTicket("The ticket is for another address. Get another.")
    if facts["writable"] and not folder.writable and not facts["only_path"]:
        raise BadTicket("You can no longer write to these files.")
    return replace(folder, writable=facts["writable"] and folder.writable), facts["only_path"]


def _standing(user: User, *, by_token: bool) -> str:
    """A new password or authenticator app ends other sign-ins only as each next comes to the console."""
    if by_token:
        return str(user.times_reset)
    apps = list(Authenticator.objects.filter(user=user, type=Authenticator.Type.TOTP).values_list("pk", flat=True))
    return f"{user.get_session_auth_hash()} {apps}"


def _read(ticket: str) -> dict[str, Any]:
    with suppress(secret_store.SecretUnreadable, ValueError):
        if isinstance(facts := json.loads(secret_store.decrypt(ticket)), dict) and facts.get("purpose") == _PURPOSE:
            return facts
    raise BadTicket("This is no ticket of gShare's. An API token only gets you one, from the `files` route.")
