"""The gateway's copy of who is in, which it keeps true by asking the control plane every two seconds."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import urlsplit

from cachetools import TTLCache

from apps.runtimes.admissions import Admission, digest
from workers.gateway.control_plane import Away, ControlPlane, Denied, Disowned

logger = logging.getLogger(__name__)

CHECK_SECONDS = 2
SHORTEST_CHECK_SECONDS = 0.2
OUTAGE_SECONDS = 15 * 60
TOKEN_CHECK_SECONDS = 60  # Its revocation shows at once. This is for the rules on second factors and sign-ins.
MOST_CONNECTIONS = 2000  # To one run, so that none can use up the gateway's files.


@dataclass(eq=False)
class Visit:
    admission: Admission
    open_connections: set[asyncio.Task[object]] = field(default_factory=set)
    has_ended: bool = False

    def __post_init__(self) -> None:
        self.scheme, self.authority, self.path = urlsplit(self.admission.url)[:3]
        self.origin = f"{self.scheme}://{self.authority}"

    def opens(self, authority: str, path: str) -> bool:
        return not self.has_ended and authority == self.authority and path.startswith(self.path)


class Visits:
    def __init__(self, control_plane: ControlPlane, *, clock: Callable[[], float] = time.monotonic) -> None:
        self.console_url = self.open_url = ""  # Until the control plane has answered once.
        self.is_disowned = asyncio.Event()
        self._control_plane = control_plane
        self._clock = clock
        self._by_id: dict[str, Visit] = {}
        self._by_cookie: dict[str, Visit] = {}
        self._by_token: dict[tuple[str, str], tuple[Visit, float]] = {}
        self._dead_cookies = TTLCache[str, None](10_000, ttl=60, timer=clock)
        self._connections: Counter[str] = Counter()
        self._confirmed_at = clock()
        self._trouble = ""
        self._is_check_wanted = asyncio.Event()
        self._next_check = asyncio.Event()

    def add(self, admission: Admission) -> Visit:
        visit = self._by_id.setdefault(admission.id, Visit(admission))
        if admission.cookie_digest:
            self._by_cookie[admission.cookie_digest] = visit
        return visit

    def end(self, visit: Visit) -> None:
        visit.has_ended = True
        self._by_id.pop(visit.admission.id, None)
        self._by_cookie.pop(visit.admission.cookie_digest, None)
        for connection in visit.open_connections:
            connection.cancel()

    async def of_browser(self, cookies: Iterable[str], authority: str, path: str) -> Visit | None:
        digests = list(map(digest, cookies))
        if visit := self._narrowest(digests, authority, path):
            return visit
        if unknown := [each for each in digests if each not in self._by_cookie and each not in self._dead_cookies]:
            if not self._trouble:  # It may have entered through another replica just now.
                self._is_check_wanted.set()
                await self._next_check.wait()
            if not self._trouble:
                self._dead_cookies.update(dict.fromkeys(unknown))
        if not (visit := self._narrowest(digests, authority, path)) and (self._trouble or not self.open_url):
            raise Away(self._trouble)
        return visit

    async def of_program(self, token: str, authority: str, path: str) -> Visit:
        key = digest(token), authority
        visit, checked_at = self._by_token.get(key, (None, 0))
        if (
            visit
            and visit.opens(authority, path)
            and (self._trouble or self._clock() < checked_at + TOKEN_CHECK_SECONDS)
        ):
            return visit
        try:
            visit = self.add(await self._control_plane.admit_program(token, authority, path))
        except Away:
            if not (visit and visit.opens(authority, path)):
                raise
        self._by_token[key] = visit, self._clock()
        return visit

    @contextmanager
    def connection(self, visit: Visit) -> Iterator[None]:
        """The task that is inside this when the visit ends is cancelled."""
        task, run_id = asyncio.current_task(), visit.admission.run_id
        if visit.has_ended or task is None:
            raise Denied("Your visit to this session has ended.")
        if self._connections[run_id] >= MOST_CONNECTIONS:
            raise Denied(f"A session can have {MOST_CONNECTIONS:,} connections at once.", HTTPStatus.TOO_MANY_REQUESTS)
        self._connections[run_id] += 1
        visit.open_connections.add(task)
        try:
            yield
        finally:
            visit.open_connections.discard(task)
            self._connections[run_id] -= 1
            if not self._connections[run_id]:
                del self._connections[run_id]

    def has_connections(self, run_id: str) -> bool:
        return run_id in self._connections

    async def keep_checking(self) -> None:
        while True:
            self._is_check_wanted.clear()
            await self.check()
            await asyncio.sleep(SHORTEST_CHECK_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_check_wanted.wait(), CHECK_SECONDS - SHORTEST_CHECK_SECONDS)

    async def check(self) -> None:
        done, self._next_check = self._next_check, asyncio.Event()
        try:
            changes = await self._control_plane.changes(list(self._by_id))
        except Exception as error:  # Whatever it is, the checks must go on, or nobody would ever be shut out.
            self._note_trouble(str(error) if isinstance(error, Away | Denied) else repr(error))
            if isinstance(error, Disowned):
                self.is_disowned.set()
            is_over = isinstance(error, Disowned) or self._clock() - self._confirmed_at > OUTAGE_SECONDS
            self._end_all(list(self._by_id) if is_over else [])
        else:
            self._note_trouble("")
            self._confirmed_at, self.console_url = self._clock(), changes.console_url
            self.open_url = changes.console_url + changes.open_path
            self._end_all(changes.ended)
            for admission in changes.new:
                self.add(admission)
        finally:
            done.set()

    def _end_all(self, ids: list[str]) -> None:
        for visit in filter(None, map(self._by_id.get, ids)):
            self.end(visit)
        if ids:
            self._by_token = {key: entry for key, entry in self._by_token.items() if not entry[0].has_ended}

    def _narrowest(self, digests: list[str], authority: str, path: str) -> Visit | None:
        """Under paths, a browser can have a cookie for a session and another for one of its ports."""
        visits = (visit for visit in map(self._by_cookie.get, digests) if visit and visit.opens(authority, path))
        return max(visits, key=lambda visit: len(visit.path), default=None)

    def _note_trouble(self, trouble: str) -> None:
        if trouble and not self._trouble:
            logger.warning("%s Nobody new can enter a session.", trouble)
        elif self._trouble and not trouble:
            logger.info("gShare answers the gateway again.")
        self._trouble = trouble
