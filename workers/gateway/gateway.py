"""Deciding what becomes of each request to a session's address."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode
from weakref import WeakValueDictionary

import aiohttp
from aiohttp import hdrs, web
from aiohttp.client_proto import ResponseHandler

from apps.runtimes.admissions import ENTER_PATH, OWN_PATH, SSH_PATH, Admission
from apps.runtimes.origins import HIGHEST_PORT
from apps.runtimes.relay import APP
from workers.gateway import classroom, files, isolation, pages, proxy
from workers.gateway.control_plane import Away, ControlPlane, Denied
from workers.gateway.relays import NobodyListens, Relays, Unreachable
from workers.gateway.ssh import SshTunnels
from workers.gateway.visits import Visit, Visits
from workers.gateway.wishes import Wishes

_PROXIED_PORT = re.compile(r"proxy/(?P<port>[1-9][0-9]{0,4})(?P<slash>/|(?=\?|\Z))")
_OWN_TARGET = re.compile(r"/(?!/)[\w/.%?=&-]*", re.ASCII)
_USUAL_PORT = re.compile(r":(80|443)\Z")
_VISIT_ENDED = (
    "You signed out, its share ended, or it was paused or restarted. Keep this tab, and open the session from gShare "
    "in another."
)


@dataclass(frozen=True)
class _Destination:
    port: int
    target: str  # The path and query that the server there sees.
    prefix: str = ""  # What was taken off their front.


class Gateway:
    def __init__(self, control_plane: ControlPlane, visits: Visits, relays: Relays) -> None:
        self._control_plane = control_plane
        self._visits = visits
        self._relays = relays
        self._files = files.Files(control_plane, relays)
        self._classroom = classroom.Classroom(control_plane)
        self._wishes = Wishes(control_plane, visits, relays)
        self._ssh = SshTunnels(control_plane, visits, relays, self._wishes)
        self._connector = _RelayConnector(relays)
        self._session = proxy.client_session(self._connector)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        checks = asyncio.create_task(self._visits.keep_checking())
        try:
            yield
        finally:
            checks.cancel()
            self._wishes.close()
            await self._session.close()
            await self._control_plane.close()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if files.is_for_files(proxy.target_of(request)):
            return await self._files.handle(request)
        problem = partial(pages.problem, request, console_url=self._visits.console_url)
        try:
            return await self._route(request, _USUAL_PORT.sub("", request.headers.get(hdrs.HOST, "").lower()))
        except Denied as denial:
            return problem(denial.status, "This session is not open to you", str(denial))
        except Away:
            message = "Your session keeps running, but nobody new can enter until gShare is back."
            response = problem(HTTPStatus.SERVICE_UNAVAILABLE, "gShare cannot be reached just now", message)
            if request.path.endswith(f"/{ENTER_PATH}") and _OWN_TARGET.fullmatch(
                onward := request.query.get("next", "")
            ):
                # The link may be spent by now. Where it led, a browser without a cookie is sent for another.
                response.headers["Refresh"] = f"5; url={onward}"
            return response
        except Unreachable as failure:
            return problem(HTTPStatus.BAD_GATEWAY, "The session cannot be reached", str(failure))

    async def _route(self, request: web.BaseRequest, authority: str) -> web.StreamResponse:
        path = (target := proxy.target_of(request)).partition("?")[0]
        if OWN_PATH in path and (own := await self._answer_own_path(request, authority, path)) is not None:
            return own
        if token := isolation.api_token(request):
            visit = await self._visits.of_program(token, authority, path)
        elif not (found := await self._visits.of_browser(isolation.visit_cookies(request), authority, path)):
            return self._send_to_console(request, authority, target)
        elif isolation.comes_from_elsewhere(request, visit := found):
            raise Denied("Another site's page asked for this.")
        if classroom.is_for_class(visit, path):
            return await self._classroom.handle(request, visit, path)
        return await self._enter_run(request, visit, target)

    async def _answer_own_path(self, request: web.BaseRequest, authority: str, path: str) -> web.StreamResponse | None:
        if path.endswith(f"/{ENTER_PATH}"):
            return await self._take_link(request, authority)
        if path.endswith(f"/{SSH_PATH}") and proxy.is_websocket(request):
            return await self._ssh.serve(request, authority)
        if path == f"/{OWN_PATH}alive":
            return web.Response()
        if path == f"/{OWN_PATH}ready":
            return web.Response(status=HTTPStatus.OK if self._visits.open_url else HTTPStatus.SERVICE_UNAVAILABLE)
        return None

    async def _take_link(self, request: web.BaseRequest, authority: str) -> web.Response:
        if request.method != hdrs.METH_GET or not (link := request.query.get("link")):
            raise Denied("Open the session from gShare.", HTTPStatus.UNAUTHORIZED)
        admission, cookie = await self._control_plane.enter(link, authority)
        visit, onward = self._visits.add(admission), request.query.get("next", "")
        is_inside = onward.startswith(visit.path) and onward.isprintable()
        response = pages.redirect(visit.origin + (onward if is_inside else visit.path))
        response.headers[hdrs.SET_COOKIE] = isolation.visit_cookie(visit, cookie)
        return response

    def _send_to_console(self, request: web.BaseRequest, authority: str, target: str) -> web.Response:
        if not isolation.is_navigation(request):
            if isolation.visit_cookies(request):
                # At this status JupyterLab keeps trying. At any other it would say that the kernel has died.
                is_kernel = "/api/kernels/" in target
                raise Denied(_VISIT_ENDED, HTTPStatus.FAILED_DEPENDENCY if is_kernel else HTTPStatus.UNAUTHORIZED)
            raise Denied("Open it from gShare, or send an API token.", HTTPStatus.UNAUTHORIZED)
        query = urlencode({"address": f"//{authority}{target}"}, errors="replace")
        return pages.redirect(f"{self._visits.open_url}?{query}")

    async def _enter_run(self, request: web.BaseRequest, visit: Visit, target: str) -> web.StreamResponse:
        destination = _destination(visit, target)
        if destination.prefix and not target.startswith(f"{destination.prefix}/"):
            return pages.redirect(destination.prefix + destination.target, status=HTTPStatus.TEMPORARY_REDIRECT)
        # A window goes on to the port's own origin. A notebook's frames and calls cannot, and are served here.
        is_window = request.headers.get("Sec-Fetch-Dest") == "document" and request.method == hdrs.METH_GET
        if destination.port != visit.admission.port and is_window and visit.path == "/":
            link = await self._control_plane.link_to_port(visit.admission.id, destination.port, destination.target[1:])
            return pages.redirect(link)
        with self._visits.connection(visit):
            self._wishes.listen_to(visit.admission)
            try:
                return await self._pass_on(request, visit, destination)
            except NobodyListens:
                return _nobody_listens(request, visit, destination.port)
            except proxy.NoAnswer:
                where = f"The server on port {destination.port}" if destination.port else "JupyterLab"
                raise Unreachable(f"{where} hung up, or does not speak HTTP.") from None
            except asyncio.CancelledError:
                if request.transport and visit.has_ended:
                    request.transport.abort()
                raise

    async def _pass_on(self, request: web.BaseRequest, visit: Visit, destination: _Destination) -> web.StreamResponse:
        admission, headers = visit.admission, isolation.request_headers(request, visit)
        if destination.port == APP:
            # Jupyter listens on loopback, and so answers to no other name.
            headers[hdrs.HOST], headers[hdrs.AUTHORIZATION] = "localhost", f"token {admission.app_token}"
        if destination.prefix:
            headers["X-Forwarded-Prefix"] = destination.prefix

        def amend(answer: proxy.Headers) -> None:
            isolation.confine_answer(answer, visit)
            if destination.prefix:
                _keep_below(destination.prefix, answer)

        if proxy.is_websocket(request):
            server = await self._relays.to_port(admission, destination.port)
            return await proxy.forward_websocket(request, server, destination.target, headers, amend)
        url = f"http://{self._connector.name_for(admission, destination.port)}{destination.target}"
        ending = classroom.script_tag(request, visit) if destination.port == APP else b""
        return await proxy.forward(request, self._session, url, headers, amend, page_ending=ending)


class _RelayConnector(aiohttp.BaseConnector):
    """Lets aiohttp keep connections open for each port of each run, which it knows by made-up hostnames."""

    def __init__(self, relays: Relays) -> None:
        super().__init__(limit=0, keepalive_timeout=proxy.IDLE_SECONDS)
        self._relays = relays
        self._admissions: WeakValueDictionary[str, Admission] = WeakValueDictionary()

    def name_for(self, admission: Admission, port: int) -> str:
        run = admission.run_id.lower()
        self._admissions[run] = admission
        return f"{port}.{run}"

    async def _create_connection(self, req: aiohttp.ClientRequest, *_: Any, **__: Any) -> ResponseHandler:
        port, _dot, run = (req.url.raw_host or "").partition(".")
        if (admission := self._admissions.get(run)) is None:
            raise Unreachable("Your visit to this session has ended.")
        connection = await self._relays.to_port(admission, int(port))
        return (await asyncio.get_running_loop().connect_accepted_socket(self._factory, connection))[1]


def _destination(visit: Visit, target: str) -> _Destination:
    port = visit.admission.port
    # At its own origin too, a port answers below proxy/<port>/, for a server that was told of that prefix.
    base = visit.path if port else visit.admission.app_path or visit.path
    found = _PROXIED_PORT.match(target, len(base)) if target.startswith(base) else None
    if found and (number := int(found["port"])) <= HIGHEST_PORT and port in (APP, number):
        return _Destination(number, f"/{target[found.end() :]}", f"{base}proxy/{number}")
    if not port:
        return _Destination(APP, target)
    return _Destination(port, "/" + target[len(base) - 1 :].removeprefix("/"), base[:-1])


def _keep_below(prefix: str, answer: proxy.Headers) -> None:
    answer.popall("Service-Worker-Allowed", None)
    location = answer.get(hdrs.LOCATION, "")
    if location.startswith("/") and not location.startswith(("//", f"{prefix}/")):
        answer[hdrs.LOCATION] = prefix + location


def _nobody_listens(request: web.BaseRequest, visit: Visit, port: int) -> web.Response:
    if port:
        title, message = f"Nothing listens on port {port}", "Start the server in the session, then reload this page."
    elif visit.admission.app_path:
        title, message = "JupyterLab does not answer", "The session may be stopping."
    else:
        title, message = "This session is running a job", "A job has ports and SSH, but no apps."
    return pages.problem(request, HTTPStatus.BAD_GATEWAY, title, message)
