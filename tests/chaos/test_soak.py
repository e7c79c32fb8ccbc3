"""People work at random on too few cards while gShare's processes and stores are killed."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from random import Random
from threading import Event

import psycopg
import pytest

from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.manifests import RUN_LABEL
from apps.runtimes.kubernetes.objects import name_of
from tests.chaos import checks
from tests.chaos.checks import MEMORY_MIB, UNFINISHED, Inspector
from tests.chaos.faults import Installation
from tests.chaos.people import ACTIVE, ENDLESS, JOB_IMAGE, KINDS, Person
from tests.support import lab_parking, needs, production_stack
from tests.support.cluster import cluster_under_test
from tests.support.lab import LabCluster
from tests.support.server import Server
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.soak]

SEED = int(os.environ.get("GSHARE_TEST_SEED") or 1)
ACTIONS = int(os.environ.get("GSHARE_TEST_ACTIONS") or 300)
SECONDS_TO_SETTLE = 300
PEOPLE = 6
BUSYBOX = "kubelab.test/busybox:1"


@pytest.fixture
def cluster():
    return cluster_under_test()


@pytest.fixture
def installation(cluster, tmp_path):
    if missing := [name for name, found in production_stack.find_programs().items() if not found]:
        needs.missing(f"{missing[0]} is not installed")
    with production_stack.running_stores() as (postgres, redis):
        server = Server(tmp_path)
        server.postgres = postgres.url
        server.env |= {"REDIS_URL": redis.url, "GSHARE_LOCAL_RUNTIME": "off", "GSHARE_DEFAULT_IMAGE": cluster.image}
        server.env["GSHARE_RESERVE_AFTER_SECONDS"] = "86400"  # A reservation keeps a card idle by design.
        with server:
            server.manage("bootstrap")
            installation = Installation(server, postgres, redis)
            installation.start()
            server.wait_until_ready()
            yield installation


@pytest.fixture
def monitor_url(cluster):
    with lab_parking.set_up(LabCluster(1), nodes=("node1", "node2")) as url:
        yield url


@pytest.fixture
def admin(monitor_url, installation, cluster):
    api = installation.server.api()
    registered = api.post("/clusters", {"name": "under-test", "kubeconfig": cluster.kubeconfig_path.read_text()})
    api.patch(f"/clusters/{registered['id']}", {"hami_monitor_url": monitor_url})
    api.post("/images", {"name": JOB_IMAGE, "reference": BUSYBOX})
    [preset] = [each for each in api.results("/presets") if each["is_default"]]
    api.patch(f"/presets/{preset['id']}", {"cpus": "0.01", "memory_mib": MEMORY_MIB})  # So that only cards run out.
    [policy] = api.results("/policies?scope=global")
    api.patch(f"/policies/{policy['id']}", {name: None for name in policy if name.startswith("max_")})
    return api


@pytest.fixture
def people(installation, admin, cluster):
    """They all want one model, of which the lab has two cards."""
    offerings = wait_for(lambda: admin.results("/offerings"), what="the cluster's cards")
    wait_for(lambda: not parking_problems(admin), timeout=300, interval=1, what=lambda: parking_problems(admin))
    shared = {"admin": admin, "kubeconfig": cluster.kubeconfig_path}
    shared["offering"] = min(offerings, key=lambda offering: offering["gpu_model"])["id"]
    groups, people = [admin.post("/groups", {"name": name}) for name in ("Vision", "Speech")], []
    for number in range(PEOPLE):
        user, group = admin.post("/users", {"email": f"user{number}@example.org"}), groups[number % len(groups)]
        admin.post("/memberships", {"user": user["id"], "group": group["id"]})
        api = installation.server.api(user["email"])
        people.append(Person(api, namespace=group["namespace"], random=Random(f"{SEED} {number}"), **shared))
        people[-1].grant()
    yield people
    installation.server.kill()  # Or it would make them again.
    for group in groups:
        cluster.client().delete(objects.NAMESPACES, group["namespace"])


def test_nothing_is_lost_stuck_or_done_twice_whatever_is_killed(installation, admin, cluster, people):
    inspector = Inspector(installation.server, admin, cluster, people)

    assert work_through_faults(installation, inspector) == set()
    assert list(inspector.booked_twice()) == []
    for person in people:  # An open booking keeps a card idle by design. Tomorrow's stay.
        for booking in person.client.rows("/bookings?upcoming=true"):
            if datetime.fromisoformat(booking["starts_at"]) < datetime.now(UTC) + timedelta(hours=1):
                person.unbook(booking["id"])
    installation.kill("second beat")
    seconds = settle(inspector, since=installation.last_fault_at)
    assert "The ledger is sound" in installation.server.manage("check_ledger")
    summarize(installation, inspector, seconds)
    assert {kind for person in people for kind in person.done} == KINDS

    go_home(inspector)
    assert [*inspector.repeats(), *inspector.books()] == []
    marks = inspector.read_marks({session_id for person in people for session_id in person.sessions})
    assert not (breaches := list(inspector.work(marks))), "\n".join(breaches)
    assert checks.surprises(installation.server.output()) == []

    assert_that_each_check_can_fail(installation, inspector)


def parking_problems(admin):
    return [node["parking_problem"] for node in admin.results("/nodes") if node["devices"] and node["parking_problem"]]


def work_through_faults(installation, inspector):
    """Return what was wrong with the pods at any moment that was looked at."""
    is_over, breaches = Event(), set()

    def watch():
        while not is_over.wait(1):
            breaches.update(inspector.overbooked(inspector.pods()))

    def is_enough():
        done = sum((person.done.copy() for person in inspector.people), Counter())
        has_failed = any(thread.done() for thread in threads)
        return has_failed or (done.total() >= ACTIONS and done.keys() == KINDS) or done.total() >= ACTIONS + 300

    with ThreadPoolExecutor(PEOPLE + 1) as pool:
        threads = [pool.submit(watch), *(pool.submit(person.live, is_over) for person in inspector.people)]
        try:
            installation.suffer(Random(SEED), until=is_enough)
        finally:
            is_over.set()
    for thread in threads:
        thread.result()
    return breaches


def settle(inspector, since=None):
    """Wait until nothing is wrong three times in a row, and return the seconds to the first of them."""
    since, good_at = since or time.monotonic(), []
    while len(good_at) < 3:
        breaches = inspector.unsettled()
        good_at = [] if breaches else [*good_at, time.monotonic() - since]
        assert not breaches or time.monotonic() - since < SECONDS_TO_SETTLE, "\n".join(breaches)
        time.sleep(2)
    assert good_at[0] <= SECONDS_TO_SETTLE
    return good_at[0]


def go_home(inspector):
    """Stop what would never end. The jobs that waited behind it then have to run."""
    for person in inspector.people:
        for booking in person.client.rows("/bookings?upcoming=true"):
            person.unbook(booking["id"])
        for job in person.client.rows("/jobs"):
            if job["state"] in UNFINISHED and person.orders[job["id"]].seconds == ENDLESS:
                person.cancel(job["id"])
        for session in person.client.rows("/sessions"):
            if session["state"] in ACTIVE and not session["job"]:
                person.ask("pause", session["id"])
    settle(inspector)
    assert {session["state"] for session in inspector.admin.rows("/sessions")} <= {"paused", "terminated"}


def summarize(installation, inspector, seconds):
    def total(counters):
        counter = sum(counters, Counter())
        return f"{counter.total()} {dict(counter)}"

    people, sessions, jobs = inspector.people, inspector.admin.rows("/sessions"), inspector.admin.rows("/jobs")
    print(f"\nSeed {SEED}: settled {seconds:.0f} s after the last fault.")
    print("Faults:", total([installation.faults]))
    print("Actions:", total(person.done for person in people))
    print("Refusals:", total(person.refused for person in people))
    print("Requests sent again:", total(each.retries for person in people for each in (person.client, person.admin)))
    print("Sessions:", total([Counter(session["state"] for session in sessions)]))
    print("Jobs:", total([Counter(job["state"] for job in jobs)]))


def assert_that_each_check_can_fail(installation, inspector):
    """Do each kind of damage for real, now that the verdict is in."""
    succeeded = {job["id"] for job in inspector.admin.rows("/jobs?state=succeeded")}
    orders = [(each, order) for each in inspector.people for job, order in each.orders.items() if job in succeeded]
    (person, lost), (other, doubled), *_ = [(each, order) for each, order in orders if not order.is_spot]
    inspector.log_of(inspector.run_in(person, lost.session, f"sed -i /{lost.mark}/d marks"))
    inspector.log_of(inspector.run_in(other, doubled.session, f"echo {doubled.mark} >>marks"))
    marks = inspector.read_marks({lost.session, doubled.session})
    whole_card = {"offering": person.offering, "count": 1}
    victim = person.client.api.post("/jobs", {"image": JOB_IMAGE, "gpu": whole_card, "command": ["sleep", "600"]})
    person.client.api.wait_until({"id": victim["session"]}, "running")
    for days in (2, 3, 4):
        start = datetime.now(UTC) + timedelta(days=days)
        slot = {"starts_at": start.isoformat(), "ends_at": (start + timedelta(minutes=15)).isoformat()}
        person.bookings.add(person.client.api.post("/bookings", {"gpu": whole_card, **slot})["id"])

    installation.kill("worker", "beat")
    [pod] = inspector.pods()
    inspector.kubernetes.delete(objects.PODS, name_of(pod), namespace=person.namespace, at_once=True)
    spec = pod["spec"] | {"nodeName": ""}
    for holder, field in [(spec, "volumes"), (spec["containers"][0], "volumeMounts")]:  # The webhook adds them again.
        holder[field] = [each for each in holder[field] if each["name"] != lab_parking.NAME]
    for name in ("copy-1", "copy-2"):
        metadata = {key: pod["metadata"][key] for key in ("namespace", "labels", "annotations")} | {"name": name}
        metadata["labels"] = metadata["labels"] | {RUN_LABEL: name}
        inspector.kubernetes.create(objects.PODS, pod | {"metadata": metadata, "spec": spec})
    with psycopg.connect(installation.server.env["DATABASE_URL"]) as database:
        database.execute("UPDATE credits_wallet SET balance_micros = balance_micros + 1 WHERE owner_id IS NOT NULL")
        database.execute("DELETE FROM gpu_sessions_outputpiece")
        database.execute("UPDATE bookings_booking SET ends_at = ends_at + '1 week' WHERE state = 'booked'")
        database.execute(
            "UPDATE gpu_sessions_session SET state = 'queued', offering_id = %s, gpu_count = 1, "
            "gpu_memory_milli = 250, gpu_cores_milli = 250 WHERE state = 'paused'",
            [person.offering],
        )

    breaches = [*inspector.unsettled(), *inspector.books(), *inspector.repeats(), *inspector.work(marks)]
    breaches += inspector.booked_twice()
    assert {breach.partition(":")[0] for breach in breaches} == {
        *("stuck", "could run", "orphan", "no pod", "overbooked", "two pods", "miscounted"),
        *("ledger", "wallet", "not as answered", "lost", "ran twice", "wrong end", "booked twice"),
    }
    assert f"lost: {lost.mark} in {lost.session}" in breaches
    assert checks.surprises("Traceback (most recent call last):\n  File\nOperationalError: deadlock detected\n")
