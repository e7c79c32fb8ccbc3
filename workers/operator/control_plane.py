"""gShare, as the operator calls it. `apps.fleet.api.operator` is the other end."""

import json
from dataclasses import asdict
from datetime import datetime
from http import HTTPStatus

import requests

from apps.runtimes.kubernetes.objects import Json
from apps.runtimes.protocol import Report

_TIMEOUT_SECONDS = (5, 60)  # To connect, and to answer: a large cluster's first report takes a while.


class ControlPlaneAway(Exception):
    """No answer, or one that may change."""


class OperatorRefused(Exception):
    """gShare does not accept this id, token or cluster. Only a person can put that right."""


class ControlPlane:
    def __init__(self, url: str, cluster_id: str, token: str) -> None:
        self._url = url
        self._cluster_id = cluster_id
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def node_selector(self) -> str:
        match _json_of(self._request("GET", "settings")):
            case {"node_selector": str(selector)}:
                return selector
        raise ControlPlaneAway(f"{self._url} answered, but not as gShare does.")

    def post_report(self, report: Report, *, cluster_uid: str) -> None:
        nodes = [asdict(node) for node in report.nodes]
        self._request("POST", "report", {"cluster_uid": cluster_uid, "observed_at": report.observed_at, "nodes": nodes})

    def post_hints(self, run_ids: list[str]) -> None:
        self._request("POST", "hints", {"run_ids": run_ids})

    def _request(self, method: str, route: str, body: Json | None = None) -> requests.Response:
        try:
            response = requests.request(
                method,
                f"{self._url}/internal/operator/{self._cluster_id}/{route}",
                data=body and json.dumps(body, separators=(",", ":"), default=datetime.isoformat),
                headers=self._headers,
                timeout=_TIMEOUT_SECONDS,
                allow_redirects=False,  # Following one would turn a POST into a GET.
            )
        except requests.RequestException as error:
            raise ControlPlaneAway(f"gShare at {self._url} cannot be reached: {error}.") from error
        if response.status_code not in (HTTPStatus.OK, HTTPStatus.NO_CONTENT):
            raise self._failure(response)
        return response

    def _failure(self, response: requests.Response) -> Exception:
        # A proxy's 403 may pass, so only a refusal in gShare's own form is final.
        match response.status_code, _json_of(response):
            case HTTPStatus.UNAUTHORIZED | HTTPStatus.FORBIDDEN, {"error": {"message": message, "request_id": _}}:
                return OperatorRefused(f"gShare refused the operator of {self._cluster_id}. {message}")
            case status, {"error": {"message": message}}:
                return ControlPlaneAway(f"gShare at {self._url} answered {status}: {message}")
        return ControlPlaneAway(f"{self._url} answered {response.status_code} {response.reason}.")


def _json_of(response: requests.Response) -> object:
    try:
        return response.json()
    except ValueError:
        return None
