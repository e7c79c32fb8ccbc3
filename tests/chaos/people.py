"""People who act at random through the API, and remember what they were told."""

import subprocess
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import requests

from apps.runtimes.protocol import WorkloadRef, WorkspaceRef

PATIENCE_SECONDS = 180
MEAN_SECONDS_BETWEEN_ACTIONS = 2
MOST_SESSIONS = 4
MOST_APPS_STARTING = 2  # Among everyone. JupyterLab takes seconds of CPU to start.
MOST_UNFINISHED_JOBS = 4
MOST_BOOKINGS = 2
ENDLESS = 86_400
JOB_IMAGE = "busybox"
KINDS = {"create", "pause", "resume", "resize", "restart", "terminate", "restore", "submit", "cancel", "grant", "write"}
KINDS |= {"book", "unbook", "park", "unpark"}
ACTIVE = ("queued", "starting", "running", "parking", "parked", "resuming")
# A line of ~/marks stands for some work: it must be there once it is acknowledged, and never twice.
JOB = 'echo "$0" >>marks && echo "wrote $0" && sleep "$1" && echo done && exit "$2"'


class Client:
    """Sends a request again, with the same key, until it gets an answer that is not a server's error."""

    def __init__(self, api):
        self.api, self.retries = api, Counter()

    def send(self, method, path, body=None, *, key=None):
        headers = self.api.headers | ({"Idempotency-Key": key} if key else {})
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                response = requests.request(method, self.api.url + path, json=body, headers=headers, timeout=60)
            except requests.RequestException:
                self.retries["no answer"] += 1
            else:
                if response.status_code < 500:
                    return response
                self.retries[response.status_code] += 1
            time.sleep(0.5)
        raise AssertionError(f"{method} {path} got no answer in {PATIENCE_SECONDS} s: {self.retries}")

    def get(self, path):
        response = self.send("GET", path)
        assert response.ok, f"GET {path}: {response.text}"
        return response.json()

    def rows(self, path):
        page = self.get(f"{path}{'&' if '?' in path else '?'}limit=200")
        rows = page["results"]
        while page["next"]:
            page = self.get(page["next"].partition("/api/v1")[2])
            rows += page["results"]
        return rows


@dataclass
class Order:
    """A job, as the person who submitted it knows it."""

    session: str
    mark: str
    seconds: int
    exit_code: int
    is_spot: bool
    may_be_cancelled: bool = False


class Person:
    def __init__(self, api, *, admin, namespace, offering, kubeconfig, random):
        self.client, self.admin = Client(api), Client(admin)
        self.namespace, self.offering, self.kubeconfig, self.random = namespace, offering, kubeconfig, random
        [self.app_image] = [image["id"] for image in api.results("/images") if image["is_default"]]
        self.wallet = api.get("/wallets/me")["id"]
        self.granted = Decimal(0)
        self.sessions = set()
        self.bookings = set()
        self.orders = {}
        self.written = {}  # The session of each mark that was written into a running app's workspace.
        self.done, self.refused = Counter(), Counter()

    def live(self, until):
        while not until.wait(self.random.expovariate(1 / MEAN_SECONDS_BETWEEN_ACTIONS)):
            options = list(self._options())
            [(_, action, *arguments)] = self.random.choices(options, [weight for weight, *_ in options])
            action(*arguments)

    def _options(self):
        """A weight and an action each. What they rest on is old by the time it is sent, as on any page."""
        sessions = self.client.rows("/sessions")
        jobs = [job for job in self.client.rows("/jobs") if job["state"] in ("queued", "running")]
        starting = [each for each in self.admin.rows("/sessions?state=starting") if not each["job"]]
        may_start_app = len(starting) < MOST_APPS_STARTING
        has_room = sum(each["state"] != "terminated" for each in sessions) < MOST_SESSIONS
        may_submit = len(jobs) < MOST_UNFINISHED_JOBS
        bookings = self.client.rows("/bookings?upcoming=true")
        yield 0.3, self.grant
        yield 1 * (len(bookings) < MOST_BOOKINGS), self.book
        yield from ((0.7, self.unbook, booking["id"]) for booking in bookings)
        yield 2 * (has_room and may_start_app), self.create
        yield 3 * (has_room and may_submit), self.submit, None
        for job in jobs:
            yield 2 if self.orders[job["id"]].seconds == ENDLESS else 0.3, self.cancel, job["id"]
        for session in sessions:
            state, is_app = session["state"], not session["job"]
            is_active, is_resting = state in ACTIVE, state in ("paused", "failed")
            weights = {
                "pause": (1 if is_app else 0.2) * is_active,
                "terminate": 0.4 * (state != "terminated"),
                "restore": 1 * (state in ("terminating", "terminated") and has_room),
                "park": (4 if is_app else 0.3) * (state in ("running", "resuming") and bool(session["gpu"])),
                "restart": 2 * (state == "running" and is_app and may_start_app),
            }
            yield from ((weight, self.ask, verb, session["id"]) for verb, weight in weights.items())
            if is_app and (is_resting or state == "queued") and may_start_app:
                yield 1.5 * is_resting, self.resume, session, False
                yield 0.7, self.resume, session, True
            yield 3 * (may_submit and (is_resting or not is_app)), self.submit, session["id"]
            yield 4 * (state == "parked"), self.unpark, session["id"]
            yield 4 * (state in ("running", "parked") and is_app), self.write, session["id"]

    def grant(self):
        amount = self.random.randint(10, 20)
        assert self._post("grant", f"/wallets/{self.wallet}/grant", {"amount": str(amount)}, client=self.admin)
        self.granted += amount

    def create(self):
        if session := self._post("create", "/sessions", {"name": "soak", "gpu": self._gpu(), "spot": self._spot()}):
            self.sessions.add(session["id"])

    def book(self):
        """From now, which takes only what is free, or for tomorrow, of which running work is told."""
        start = datetime.now(UTC) + timedelta(days=self.random.choice([0, 1]))
        slot = {"starts_at": start.isoformat(), "ends_at": (start + timedelta(minutes=15)).isoformat()}
        gpu = {"offering": self.offering, "share": self.random.choice([0.25, 0.5, 0.75])}
        if booking := self._post("book", "/bookings", {"gpu": gpu, **slot}):
            self.bookings.add(booking["id"])

    def unbook(self, booking_id):
        self._post("unbook", f"/bookings/{booking_id}/cancel")

    def resume(self, session, is_resized):
        size = {"image": self.app_image} | ({"gpu": self._gpu()} if is_resized else {})
        self._post("resize" if is_resized else "resume", f"/sessions/{session['id']}/resume", size)

    def unpark(self, session_id):
        self._post("unpark", f"/sessions/{session_id}/resume")

    def ask(self, verb, session_id):
        if self._post(verb, f"/sessions/{session_id}/{verb}") and verb in ("pause", "terminate"):
            self._expect_to_be_cancelled(session_id)

    def submit(self, session_id):
        mark, seconds = uuid.uuid4().hex, self.random.choice([0, 0, 0, 1, 2, 4, 8, ENDLESS])
        exit_code = self.random.choice([0, 0, 0, 3])
        body = {"command": ["sh", "-c", JOB, mark, str(seconds), str(exit_code)], "session": session_id}
        body |= {"image": JOB_IMAGE, "gpu": self._gpu(), "requeue": self.random.random() < 0.5, "spot": self._spot()}
        body["discard_workspace"] = not session_id and self.random.random() < 0.3
        if job := self._post("submit", "/jobs", body):
            self.sessions.add(job["session"])
            self.orders[job["id"]] = Order(job["session"], mark, seconds, exit_code, body["spot"])

    def cancel(self, job_id):
        assert self._post("cancel", f"/jobs/{job_id}/cancel")
        self.orders[job_id].may_be_cancelled = True

    def write(self, session_id):
        """Straight into the pod, as an open terminal does whether or not gShare is up."""
        kubectl, mark = ["kubectl", "--kubeconfig", self.kubeconfig, "--request-timeout=30s"], uuid.uuid4().hex
        [run, *_] = self.client.rows(f"/sessions/{session_id}/runs")
        pod = WorkloadRef(WorkspaceRef(self.namespace, session_id), run["id"]).pod
        command = [*kubectl, "exec", "-n", pod.namespace, pod.name, "--", "sh", "-c", f"echo {mark} >>marks"]
        if subprocess.run(command, capture_output=True).returncode == 0:
            self.written[mark] = session_id
            self.done["write"] += 1

    def _expect_to_be_cancelled(self, session_id):
        for order in self.orders.values():
            order.may_be_cancelled |= order.session == session_id

    def _spot(self):
        return self.random.random() < 0.3

    def _gpu(self):
        amount = self.random.choice([None, *[{"share": 0.25}] * 3, *[{"share": 0.5}] * 3, {"count": 1}])
        return amount and {"offering": self.offering, **amount}

    def _post(self, action, path, body=None, *, client=None):
        """Return the answer, or None if it was refused. One answer in five counts as lost on its way back."""
        client, key = client or self.client, uuid.uuid4().hex
        response = client.send("POST", path, body, key=key)
        if not response.ok:
            assert response.status_code == 409, f"POST {path} {body}: {response.status_code} {response.text}"
            self.refused[response.json()["error"]["code"]] += 1
            return None
        if self.random.random() < 0.2:
            assert client.send("POST", path, body, key=key).json() == response.json()
        self.done[action] += 1
        return response.json()
