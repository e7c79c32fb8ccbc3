"""Asking gShare who may reach what. `apps.sessions.api.gateway` is the other end."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, fields
from http import HTTPStatus
from typing import Any, TypeVar

import aiohttp

from apps.runtimes.admissions import Admission, FileGrant, RelayRoute

T = TypeVar("T", bound=RelayRoute | FileGrant)

TIMEOUT_SECONDS = 10
MOST_QUESTIONS_AT_ONCE = 8  # Strangers can cause questions, and must not be able to flood gShare with them.


class Away(Exception):
    """No answer, or one that may change."""


class Disowned(Away):
    """gShare does not accept this gateway's token."""


class Denied(Exception):
    """gShare has said no. The message is for the visitor."""

    def __init__(self, message: str, status: int = HTTPStatus.FORBIDDEN, code: str = "forbidden") -> None:
        super().__init__(message)
        self.status, self.code = status, code


@dataclass(frozen=True)
class Changes:
    ended: list[str]
    new: list[Admission]
    console_url: str
    open_path: str


class ControlPlane:
    def __init__(self, url: str, cluster_id: str, token: str) -> None:
        self._url = url
        self._routes = f"{url}/internal/gateway/{cluster_id}"
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"},
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._turns = asyncio.Semaphore(MOST_QUESTIONS_AT_ONCE)
        # The answers to these wait for a cluster, and must not keep people out of their sessions.
        self._turns_for_files = asyncio.Semaphore(MOST_QUESTIONS_AT_ONCE)

    async def close(self) -> None:
        await self._session.close()

    async def changes(self, known: Iterable[str]) -> Changes:
        """It waits for no turn, since ending a visit must never queue behind strangers."""
        answer = await self._post("changes", known=" ".join(known))
        return Changes(
            answer["ended"], list(map(_admission, answer["new"])), answer["console_url"], answer["open_path"]
        )

    async def enter(self, link: str, authority: str) -> tuple[Admission, str]:
        answer = await self._ask("enter", secret=link, authority=authority)
        return _admission(answer["admission"]), answer["cookie"]

    async def enter_by_ssh(self, ticket: str, authority: str) -> tuple[Admission, list[str]]:
        answer = await self._ask("ssh", secret=ticket, authority=authority)
        return _admission(answer["admission"]), answer["keys"]

    async def end_ssh(self, visit_id: str) -> None:
        await self._ask("ssh-ended", visit_id=visit_id)

    async def hint_at_wish(self, run_id: str) -> None:
        await self._ask("wish", run_id=run_id)

    async def admit_program(self, token: str, authority: str, path: str) -> Admission:
        return _admission((await self._ask("program", secret=token, authority=authority, path=path))["admission"])

    async def link_to_port(self, visit_id: str, port: int, path: str) -> str:
        return str((await self._ask("port", visit_id=visit_id, port=port, path=path))["url"])

    async def desks(self, visit_ids: Iterable[str]) -> dict[str, object]:
        return dict((await self._ask("desks", visit_ids=" ".join(visit_ids)))["desks"])

    async def act_in_class(self, visit_id: str, act: str, question: str) -> object:
        return (await self._ask("class-act", visit_id=visit_id, act=act, question=question))["desk"]

    async def check_files(self, ticket: str, *, is_under_way: bool = False) -> FileGrant:
        return _parsed(FileGrant, await self._ask("check-files", ticket=ticket, is_under_way=is_under_way))

    async def open_files(self, ticket: str, *, adds: bool) -> RelayRoute:
        """`Denied` has the status 503 while the server is starting."""
        answer = await self._ask("open-files", ticket=ticket, adds=adds)
        if refusal := answer.get("refusal"):
            raise Denied(refusal["message"], refusal["status"], refusal["code"])
        return _parsed(RelayRoute, answer["route"])

    async def _ask(self, route: str, **body: object) -> dict[str, Any]:
        turns = self._turns_for_files if route == "open-files" else self._turns
        try:
            async with asyncio.timeout(2 * TIMEOUT_SECONDS), turns:
                return await self._post(route, **body)
        except TimeoutError:
            raise Away(f"gShare at {self._url} has too many questions to answer.") from None

    async def _post(self, route: str, **body: object) -> dict[str, Any]:
        try:
            async with self._session.post(f"{self._routes}/{route}", json=body, allow_redirects=False) as response:
                status, answer = response.status, await response.json(content_type=None)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Away(f"gShare at {self._url} cannot be reached: {str(error) or 'it did not answer'}.") from None
        match status, answer:
            case HTTPStatus.OK, dict():
                return answer
            # A proxy's refusal may pass, so only one in gShare's own form is final.
            case HTTPStatus.UNAUTHORIZED, {"error": {"message": message, "request_id": _}}:
                raise Disowned(f"gShare refused this gateway. {message}")
            case HTTPStatus.BAD_REQUEST | HTTPStatus.FORBIDDEN | HTTPStatus.CONFLICT, {"error": {"message": message}}:
                raise Denied(message, status, answer["error"].get("code", "forbidden"))
        raise Away(f"gShare at {self._url} answered {status}.")


def _admission(given: dict[str, Any]) -> Admission:
    return _parsed(Admission, given)


def _parsed(kind: type[T], given: dict[str, Any]) -> T:
    """A newer control plane may say more, and an older one less."""
    return kind(**{field.name: given[field.name] for field in fields(kind) if field.name in given})
