import json
import math
import os
import ssl
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from http.client import HTTPException
from typing import Any
from urllib import request
from urllib.parse import parse_qsl, urlencode, urlsplit

from gsharectl import credentials
from gsharectl.errors import Exit, Failure

Row = dict[str, Any]

PAGE_SIZE = 200
ANSWER_SECONDS = 30
READ_RETRY_SECONDS = 2
WRITE_RETRY_SECONDS = 60
RATE_LIMIT_PATIENCE_SECONDS = 180
_EXITS = {400: Exit.USAGE, 401: Exit.NOT_SIGNED_IN, 402: Exit.NO_CREDIT, 404: Exit.NOT_FOUND}


class Deadline:
    """Paces a loop: quickly at first, when an answer is likeliest, and then gently."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self._end = math.inf if seconds is None else time.monotonic() + seconds
        self.hurry()

    @property
    def seconds_left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def hurry(self) -> None:
        self._pause_seconds = 0.25

    def pause(self) -> bool:
        """Sleep before the next try. False if the time is up."""
        if not (left := self.seconds_left):
            return False
        time.sleep(min(self._pause_seconds, left))
        self._pause_seconds = min(self._pause_seconds * 1.3, 3)
        return True


class Outage(Failure):
    """Worth another try."""


class RateLimited(Outage):
    """Nothing was carried out. The server says when to come back."""

    wait_seconds = 5  # A proxy's limit may not say.


_KINDS: dict[int, type[Failure]] = {429: RateLimited, 502: Outage, 503: Outage, 504: Outage}


def _wait(seconds: float) -> None:
    deadline = Deadline(seconds)
    while deadline.pause():
        pass


class Api:
    """Requests to paths under /api/v1, tried again where that is safe. `remark` hears of each delay."""

    def __init__(self, url: str, token: str, remark: Callable[[str], None] | None = None) -> None:
        self.url = url
        self.remark = remark or (lambda text: None)
        self._token = token
        # Without the handler for redirects, which would take the token along.
        self._opener = request.OpenerDirector()
        self._opener.add_handler(request.ProxyHandler({} if credentials.is_loopback(url) else None))
        self._opener.add_handler(request.HTTPHandler())
        if url.startswith("https:") or not credentials.is_loopback(url):
            self._opener.add_handler(request.HTTPSHandler(context=ssl.create_default_context()))

    @cached_property
    def me(self) -> Row:
        return self.get("/users/me")

    def get(self, path: str, **query: object) -> Row:
        query = {name: value for name, value in query.items() if value is not None}
        return self._call("GET", f"{path}?{urlencode(query)}" if query else path, READ_RETRY_SECONDS)

    def get_once(self, path: str, answer_seconds: float) -> Row:
        try:
            return self._send("GET", path, None, {}, answer_seconds)
        except RateLimited as limited:
            _wait(min(limited.wait_seconds, answer_seconds))  # The caller tries again, as after any outage.
            raise

    def rows(self, path: str, **query: object) -> Iterator[Row]:
        query["limit"] = PAGE_SIZE
        while True:
            page = self.get(path, **query)
            yield from page["results"]
            if not page["next"]:
                return
            query = dict(parse_qsl(urlsplit(page["next"]).query))  # Not its host: the token goes only to ours.

    def post(self, path: str, body: Row | None = None, retry_seconds: float = WRITE_RETRY_SECONDS) -> Row:
        """Every try has the same key, so one whose answer was lost is not carried out again."""
        return self._call("POST", path, retry_seconds, body or {}, {"Idempotency-Key": os.urandom(16).hex()})

    def patch(self, path: str, body: Row) -> Row:
        return self._call("PATCH", path, WRITE_RETRY_SECONDS, body)

    def put(self, path: str, body: Row) -> Row:
        return self._call("PUT", path, WRITE_RETRY_SECONDS, body)

    def delete(self, path: str) -> None:
        try:
            self._call("DELETE", path, WRITE_RETRY_SECONDS)
        except Failure as failure:
            if failure.status != Exit.NOT_FOUND:  # Callers have just seen it, so an earlier try got through.
                raise

    def _call(self, method: str, path: str, seconds: float, body: Row | None = None, headers: Row | None = None) -> Row:
        deadline, has_said_so = Deadline(seconds), False
        patience = Deadline(RATE_LIMIT_PATIENCE_SECONDS)
        while True:
            try:
                return self._send(method, path, body, headers or {}, ANSWER_SECONDS)
            except RateLimited as limited:
                if limited.wait_seconds > patience.seconds_left:
                    raise
                self.remark(f"{limited} Waiting.")
                _wait(limited.wait_seconds)
            except Outage as outage:
                is_long = seconds > READ_RETRY_SECONDS
                if is_long and not has_said_so:
                    self.remark(f"{outage} Trying again.")
                    has_said_so = True
                if deadline.pause():
                    continue
                if is_long and outage.code == "unreachable":
                    message = f"{outage} The request may have been carried out: look before you repeat it."
                    raise Outage(Exit.UNREACHABLE, message) from None
                raise

    def _send(self, method: str, path: str, body: Row | None, headers: Row, answer_seconds: float) -> Row:
        headers = headers | {
            "Authorization": f"Bearer {self._token}",
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": "gsharectl",
        }
        data = None if body is None else json.dumps(body).encode()
        call = request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)  # noqa: S310 (http or https)
        try:
            with self._opener.open(call, timeout=answer_seconds) as response:
                content = response.read()
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", None) or error
            kind = Failure if isinstance(reason, ssl.SSLCertVerificationError) else Outage
            raise kind(Exit.UNREACHABLE, f"Cannot reach {self.url}: {reason}.") from None
        if 300 <= response.status < 400:
            message = f"{self.url} redirects to {response.headers['Location']}. Sign in at gShare's own address."
            raise Failure(Exit.UNREACHABLE, message, "redirected")
        try:
            return {} if response.status == 204 else self._read(response.status, content)
        except RateLimited as limited:
            if (seconds := response.headers.get("Retry-After", "")).isdecimal():
                limited.wait_seconds = max(int(seconds[:9]), 1)
            raise

    def _read(self, status: int, content: bytes) -> Row:
        try:
            answer = json.loads(content)
        except ValueError:
            answer = None
        if status < 300 and isinstance(answer, dict):
            return answer
        kind = _KINDS.get(status, Failure)
        match answer:
            case {"error": {"code": str(code), "message": str(message), **more}}:
                exit_status = Exit.UNREACHABLE if status >= 500 else _EXITS.get(status, Exit.REFUSED)
                if status == 401:
                    message += f" Run `gsharectl login {self.url}`."
                raise kind(exit_status, message, code, more.get("details"), more.get("request_id"))
        raise kind(Exit.UNREACHABLE, f"{self.url} answered HTTP {status}, and not as gShare's API does.")
