"""Asking an API server whose a token is, and what they may read.

It needs `create` on `tokenreviews` and `subjectaccessreviews`, and `get` on `namespaces`.
"""

import base64
import json
import re
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.objects import Json, Resource

if TYPE_CHECKING:  # It takes a second to import.
    from apps.runtimes.kubernetes.client import Client

TOKEN_REVIEWS = Resource("authentication.k8s.io/v1", "tokenreviews")
ACCESS_REVIEWS = Resource("authorization.k8s.io/v1", "subjectaccessreviews")
AUDIENCE = "gshare"  # A token made for this audience is of no use at the API server, even to gShare.

_JWT = re.compile(r"[\w-]+\.(?P<claims>[\w-]+)\.[\w-]+", re.ASCII)
_SERVICE_ACCOUNT = re.compile(r"system:serviceaccount:(?P<namespace>[a-z0-9-]+):[^:]+")


@dataclass(frozen=True)
class Subject:
    user: Json  # As a TokenReview describes them.

    @property
    def username(self) -> str:
        return str(self.user.get("username", ""))

    @property
    def namespace(self) -> str:
        """Empty unless it is a service account."""
        match = _SERVICE_ACCOUNT.fullmatch(self.username)
        return match["namespace"] if match else ""


def is_jwt(token: str) -> bool:
    """Anything else may be a password that was meant for another place, and is sent nowhere."""
    return bool(_JWT.fullmatch(token))


def authenticate(client: "Client", token: str) -> Subject | None:
    audiences = [AUDIENCE] if AUDIENCE in _claimed_audiences(token) else []
    status = _review(client, TOKEN_REVIEWS, "TokenReview", {"token": token, "audiences": audiences})
    is_accepted = status.get("authenticated") is True and set(audiences) <= set(status.get("audiences", []))
    return Subject(status["user"]) if is_accepted else None


def may_read_metrics(client: "Client", subject: Subject, namespace: str) -> bool:
    """Whether they may get the namespace's pods, or only those pods' metrics."""
    who = {"user": subject.username} | {
        key: subject.user[key] for key in ("uid", "groups", "extra") if key in subject.user
    }

    def may_get(resource: Resource) -> bool:
        what = {"namespace": namespace, "verb": "get", "group": resource.group, "resource": resource.plural}
        status = _review(client, ACCESS_REVIEWS, "SubjectAccessReview", who | {"resourceAttributes": what})
        return status.get("allowed") is True

    return may_get(objects.POD_METRICS) or may_get(objects.PODS)


def namespace_created_at(client: "Client", name: str) -> datetime | None:
    found = client.find(objects.NAMESPACES, name)
    return datetime.fromisoformat(found["metadata"]["creationTimestamp"]) if found else None


def _review(client: "Client", resource: Resource, kind: str, spec: Json) -> Json:
    manifest = {"apiVersion": resource.api_version, "kind": kind, "metadata": {}, "spec": spec}
    return dict(client.create(resource, manifest).get("status", {}))


def _claimed_audiences(token: str) -> list[object]:
    """Unverified, and used only to choose what to ask the API server."""
    try:
        audiences = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["aud"]
    except (ValueError, TypeError, LookupError, RecursionError):
        return []
    return audiences if isinstance(audiences, list) else [audiences]
