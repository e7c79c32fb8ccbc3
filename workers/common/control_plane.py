"""Calling gShare with a cluster's token. `apps.fleet.api.internal` is the other end."""

import json
from collections.abc import Mapping
from datetime import datetime
from http import HTTPStatus
from typing import ClassVar

import requests


class ControlPlaneAway(Exception):
    """No answer, or one that may change."""


class MessageRejected(ControlPlaneAway):
    """gShare cannot use what was sent. A later message may do better, but this one never will."""


class Refused(Exception):
    """gShare does not accept this id, token or cluster. Only a person can put that right."""


class Connection:
    role: ClassVar[str]
    timeout_seconds: ClassVar[tuple[float, float]]  # To connect, and to answer.

    def __init__(self, url: str, cluster_id: str, token: str) -> None:
        self._url = url
        self._cluster_id = cluster_id
        self._session = requests.Session()
        self._session.headers.update({"Authorization": f"Bearer {token}", "Content-Type": "application/json"})

    def _request(self, method: str, route: str, body: Mapping[str, object] | None = None) -> object:
        """Return the answer's JSON, if it has any."""
        try:
            response = self._session.request(
                method,
                f"{self._url}/internal/{self.role}/{self._cluster_id}/{route}",
                data=json.dumps(body, separators=(",", ":"), default=_plain) if body else None,
                timeout=self.timeout_seconds,
                allow_redirects=False,  # Following one would turn a POST into a GET.
            )
        except requests.RequestException as error:
            raise ControlPlaneAway(f"gShare at {self._url} cannot be reached: {error}.") from error
        if response.status_code not in (HTTPStatus.OK, HTTPStatus.NO_CONTENT):
            raise self._failure(response)
        return _json_of(response)

    def _failure(self, response: requests.Response) -> Exception:
        # A proxy's 403 may pass, so only a refusal in gShare's own form is final.
        match response.status_code, _json_of(response):
            case HTTPStatus.UNAUTHORIZED | HTTPStatus.FORBIDDEN, {"error": {"message": message, "request_id": _}}:
                return Refused(f"gShare refused the {self.role} of {self._cluster_id}. {message}")
            case HTTPStatus.BAD_REQUEST | HTTPStatus.REQUEST_ENTITY_TOO_LARGE as status, {
                "error": {"message": message}
            }:
                return MessageRejected(f"gShare at {self._url} answered {status}: {message}")
            case status, {"error": {"message": message}}:
                return ControlPlaneAway(f"gShare at {self._url} answered {status}: {message}")
        return ControlPlaneAway(f"{self._url} answered {response.status_code} {response.reason}.")

    def _not_gshare(self) -> ControlPlaneAway:
        return ControlPlaneAway(f"{self._url} answered, but not as gShare does.")


def _plain(value: object) -> object:
    """A time or a dataclass. `dataclasses.asdict` copies deeply, which is too slow for every second's samples."""
    return value.isoformat() if isinstance(value, datetime) else vars(value)


def _json_of(response: requests.Response) -> object:
    try:
        return json.loads(response.content)
    except ValueError:
        return None
