"""What must hold, judged from the API and the cluster with none of gShare's own reasoning.

Each breach is yielded as a sentence that begins with the name of its check.
"""

import re
from collections import Counter, defaultdict
from datetime import datetime
from decimal import Decimal

from apps.runtimes.jobs import GAP
from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.manifests import RUN_LABEL, SESSION_LABEL
from apps.runtimes.kubernetes.objects import annotation, label, name_of
from tests.chaos.people import ACTIVE, ENDLESS, JOB_IMAGE, Client
from tests.support.waiting import wait_for

PINNED, CORES = "nvidia.com/use-gpuuuid", "nvidia.com/gpucores"
MEMORY_MIB = 512  # Of every run, unless it has been given more in order to be parked.
UNFINISHED = ("queued", "running")
_LAST_OF_A_CHAIN = re.compile(r"^Traceback.*\n(?:[ \t].*\n)+(\S.*)\n(?!\n(?:During handling|The above))", re.MULTILINE)
# What a store's outage explains. A deadlock is not among them.
_OUTAGE = re.compile(
    "connection (failed|is closed|is lost|refused|reset|closed)|closed the connection|terminating connection"
    "|consuming input failed|broken pipe|PostgreSQL does not answer",
    re.IGNORECASE,
)


class Inspector:
    def __init__(self, server, admin, cluster, people):
        self.server, self.admin, self.people = server, Client(admin), people
        self.kubernetes, self.namespaces = cluster.client(), {person.namespace for person in people}
        self.cards = {
            card["uuid"]: card | {"node": node["name"]} for node in admin.results("/nodes") for card in node["devices"]
        }

    def unsettled(self):
        """Whatever is wrong now, but may be on its way to being right."""
        sessions, pods = self.admin.rows("/sessions"), self.pods()
        return [
            *self._stuck(sessions),
            *self._idle_cards(sessions, pods),
            *self._orphans(sessions, pods),
            *self.overbooked(pods),
            *self._miscounted_cards(pods),
        ]

    def pods(self):
        return self._ours(objects.PODS)

    def overbooked(self, pods):
        """One list of pods is one moment, so this may be asked at any time."""
        yield from (f"overbooked: {uuid} has {used} %" for uuid, used in _percent_used(pods).items() if used > 100)
        writers = Counter(label(pod, SESSION_LABEL) for pod in pods if _holds_hardware(pod))
        yield from (f"two pods: {session} has {count}" for session, count in writers.items() if count > 1)

    def booked_twice(self):
        """Everyone books the same model, and one page of bookings is one moment."""
        bookings = self.admin.rows("/bookings?upcoming=true")
        spans = [(*map(datetime.fromisoformat, (b["starts_at"], b["ends_at"])), b["gpu"]["share"]) for b in bookings]
        cards = sum(card["offering"] == self.people[0].offering for card in self.cards.values())
        for moment, _, _ in spans:
            if (booked := sum(share for start, end, share in spans if start <= moment < end)) > cards:
                yield f"booked twice: {booked} cards at {moment}"

    def books(self):
        """For when nothing runs."""
        if (checked := self.server.run("check_ledger")).returncode:
            yield f"ledger: {checked.stdout}{checked.stderr}"
        for person in self.people:
            spent = sum(Decimal(session["cost"]) for session in person.client.rows("/sessions"))
            spent += sum(Decimal(booking["cost"]) for booking in person.client.rows("/bookings"))
            wallet = person.client.get("/wallets/me")
            if (Decimal(wallet["balance"]), Decimal(wallet["held"])) != (person.granted - spent, 0):
                yield f"wallet: {wallet} after grants of {person.granted} and costs of {spent}"

    def repeats(self):
        for person in self.people:
            answered = {"/sessions": person.sessions, "/jobs": person.orders.keys(), "/bookings": person.bookings}
            for path, known in answered.items():
                if strangers := {row["id"] for row in person.client.rows(path)} ^ known:
                    yield f"not as answered: {sorted(strangers)}"

    def work(self, marks):
        """The cluster is never harmed, so each job either ends as it was written to or was cancelled.

        Only spot work may begin again, and then does its work at most once in each attempt.
        """
        for person in self.people:
            acknowledged = dict(person.written)
            for job_id, order in person.orders.items():
                job, log = person.client.get(f"/jobs/{job_id}"), person.client.get(f"/jobs/{job_id}/logs")["text"]
                if order.mark in log or job["exit_code"] is not None:
                    acknowledged[order.mark] = order.session
                if (job["attempt"] > 1 and not order.is_spot) or marks[order.session][order.mark] > job["attempt"]:
                    yield f"ran twice: {job}"
                last = log.rpartition("follows.]\n")[2]  # Of its attempts.
                is_whole = (job["exit_code"], last) == (order.exit_code, f"wrote {order.mark}\ndone\n")
                # One that ends just as it is cancelled can take its log with it, and then the log has to say so.
                was_cut = job["state"] == "cancelled" or (job["exit_code"] == order.exit_code and last.endswith(GAP))
                if not (is_whole or (was_cut and order.may_be_cancelled)):
                    yield f"wrong end: {order} gave {job} and {log!r}"
            yield from (f"lost: {mark} in {where}" for mark, where in acknowledged.items() if not marks[where][mark])

    def read_marks(self, session_ids):
        """Read each workspace as its owner could, by a job, which also shows that it can still be used."""
        readers = {}
        for person in self.people:
            for session_id in person.sessions & session_ids:
                if person.client.rows(f"/sessions/{session_id}/runs"):
                    person.client.api.post(f"/sessions/{session_id}/restore")
                    readers[session_id] = self.run_in(person, session_id, "touch marks && cat marks")
        return defaultdict(Counter, {session: Counter(self.log_of(job).split()) for session, job in readers.items()})

    def run_in(self, person, session_id, script):
        order = {"session": session_id, "image": JOB_IMAGE, "gpu": None, "spot": False, "command": ["sh", "-c", script]}
        return person.client.api.post("/jobs", order)["id"]

    def log_of(self, job_id):
        path = f"/jobs/{job_id}"
        wait_for(lambda: self.admin.get(path)["state"] not in UNFINISHED, timeout=300, interval=1, what=job_id)
        assert self.admin.get(path)["state"] == "succeeded", self.admin.get(path)
        return self.admin.get(f"{path}/logs")["text"]

    def _stuck(self, sessions):
        for session in sessions:
            has_short_job = session["job"] and not self._is_endless(session["job"])
            is_between = session["state"] in ("starting", "parking", "pausing", "terminating")
            is_left_waiting = session["job"] and session["state"] in ("paused", "failed", "terminated")
            if is_between or is_left_waiting or (has_short_job and session["state"] == "running"):
                yield f"stuck: {session['id']} is {session['state']}, with job {session['job']}. {session['reason']}"

    def _is_endless(self, job_id):
        return any(job_id in each.orders and each.orders[job_id].seconds == ENDLESS for each in self.people)

    def _idle_cards(self, sessions, pods):
        """Nobody has a quota, CPUs are plenty, and the run is too short for a reservation.

        For firm work, what spot work uses counts as free: it should have yielded.
        """
        spot = {each["id"] for each in sessions if each["spot"]}
        firm_pods = [pod for pod in pods if label(pod, SESSION_LABEL) not in spot]
        used_for, wanted = {True: _percent_used(pods), False: _percent_used(firm_pods)}, Counter()
        for session in (each for each in sessions if each["state"] == "resuming"):
            [pod] = [pod for pod in pods if label(pod, SESSION_LABEL) == session["id"]] or [None]
            shares = _shares(pod) if pod else Counter()
            if all(used_for[session["spot"]][uuid] + percent <= 100 for uuid, percent in shares.items()):
                yield f"could run: {session['id']} fits back on its cards. {session['reason']}"
            wanted += Counter() if session["spot"] else shares
        for session in (each for each in sessions if each["state"] == "queued"):
            used = used_for[session["spot"]] + wanted  # Nothing new starts in the way of those that wait for cards.
            gpu, nodes = session["gpu"], {run["node"] for run in self.admin.rows(f"/sessions/{session['id']}/runs")}
            fitting = gpu and [
                uuid
                for uuid, card in self.cards.items()
                if card["offering"] == gpu["offering"]
                and (card["node"] in nodes or not nodes)  # Its files may be tied to a node.
                and used[uuid] + 100 * gpu["share"] <= 100
            ]
            if fitting or not gpu:
                yield f"could run: {session['id']} fits {fitting or 'anywhere'}. {session['reason']}"

    def _orphans(self, sessions, pods):
        active = [each["id"] for each in sessions if each["state"] in (*ACTIVE, "pausing", "terminating")]
        runs = [run for session_id in active for run in self.admin.rows(f"/sessions/{session_id}/runs")]
        live = {run["id"]: run["phase"] for run in runs if run["phase"] != "ended"}
        others = [each for kind in (objects.SECRETS, objects.SERVICES, objects.INGRESSES) for each in self._ours(kind)]
        yield from (f"orphan: {name_of(each)}" for each in [*pods, *others] if label(each, RUN_LABEL) not in live)
        running = {label(pod, RUN_LABEL) for pod in pods if pod["status"]["phase"] == "Running"}
        yield from (f"no pod: {run}" for run, phase in live.items() if phase == "running" and run not in running)

    def _miscounted_cards(self, pods):
        used = _percent_used(pods)
        for card in (card for node in self.admin.rows("/nodes") for card in node["devices"]):
            if (reserved := 100 * Decimal(str(card["reserved_core_share"]))) != used[card["uuid"]]:
                yield f"miscounted: {card['uuid']} has {reserved} % reserved, and {used[card['uuid']]} % in pods"

    def _ours(self, kind):
        found = self.kubernetes.items(kind, labels=RUN_LABEL)
        return [each for each in found if each["metadata"]["namespace"] in self.namespaces]


def surprises(log):
    endings = _LAST_OF_A_CHAIN.findall(log)
    return sorted({f"traceback: {ending}" for ending in endings if not _OUTAGE.search(ending)})


def _holds_hardware(pod):
    return pod["status"]["phase"] not in ("Succeeded", "Failed")


def _percent_used(pods):
    """Of each card's cores. Everyone asks for the same share of its memory.

    A pod may be off its cards only while its memory limit is raised, and once all has settled it has to be.
    """
    resident = (pod for pod in pods if objects.mib(objects.quantity(_limits(pod)["memory"])) <= MEMORY_MIB)
    return sum(map(_shares, filter(_holds_hardware, resident)), Counter())


def _shares(pod):
    return Counter({uuid: int(_limits(pod)[CORES]) for uuid in annotation(pod, PINNED).split(",") if uuid})


def _limits(pod):
    return pod["spec"]["containers"][0]["resources"]["limits"]
