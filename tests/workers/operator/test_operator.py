"""The operator in this process, between two loopback servers."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import pytest

from apps.runtimes.kubernetes.manifests import OWNER_LABEL, RUN_LABEL
from tests.support.waiting import wait_for
from tests.workers.operator.servers import CLUSTER_ID
from workers.operator import command
from workers.operator.cluster import Cluster
from workers.operator.control_plane import ControlPlane
from workers.operator.operator import HINTS_PER_POST, MAX_WAITING_HINTS, Hints, Operator, Pace

pytestmark = pytest.mark.embedded

# No report is ever due, so each one after the first was caused by a change.
PACE = Pace(report_seconds=3600, debounce_seconds=0.01, first_retry_seconds=0.01, longest_retry_seconds=0.05)


def run_id(number):
    return f"run_{number:026}"


def pod(number, owner=CLUSTER_ID):
    labels = {RUN_LABEL: run_id(number), OWNER_LABEL: owner}
    return {
        "metadata": {"name": f"pod{number}", "namespace": "group", "uid": f"uid{number}", "labels": labels},
        "spec": {"containers": []},
        "status": {"phase": "Pending"},
    }


def node(name, *, heartbeat="2030-01-01T00:00:00Z", labels=None, **spec):
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": heartbeat}
    return {
        "metadata": {"name": name, "labels": labels or {}, "annotations": {"hami.io/node-handshake": heartbeat}},
        "spec": spec,
        "status": {"allocatable": {"cpu": "8", "memory": "64Gi"}, "conditions": [ready]},
    }


def reported(gshare, fact="name"):
    return [each[fact] for each in gshare.reports[-1]["nodes"]] if gshare.reports else None


def logged(caplog, level):
    return [entry.message for entry in caplog.records if entry.levelno == level and entry.name.startswith("workers")]


@pytest.fixture
def start(kubernetes, gshare, caplog):
    """Start an operator, and return the future of its verdict once both of its watches are open."""
    caplog.set_level(logging.INFO, "workers")
    operators = []

    def start(pace=PACE, source=kubernetes.kubeconfig):
        operators.append(Operator(Cluster(CLUSTER_ID, source), ControlPlane(gshare.url, CLUSTER_ID, "token"), pace))
        verdict = pool.submit(operators[-1].run)
        wait_for(lambda: len(kubernetes.watches) >= 2, what="both watches")
        return verdict

    with ThreadPoolExecutor() as pool:
        yield start
        for operator in operators:
            operator.stop()


def test_it_reports_the_selected_nodes_again_and_again(kubernetes, gshare, start):
    gshare.node_selector = "pilot=yes"
    kubernetes.put("nodes", node("ours", labels={"pilot": "yes"}))
    kubernetes.put("nodes", node("theirs"))
    start(replace(PACE, report_seconds=0.05))

    wait_for(lambda: len(gshare.reports) > 3, what="reports")
    assert reported(gshare) == ["ours"]
    assert gshare.reports[-1]["cluster_uid"] == "the-uid"

    gshare.node_selector = ""
    wait_for(lambda: reported(gshare) == ["ours", "theirs"], what="the new selector to be used")


def test_a_burst_of_changes_is_one_report_and_a_heartbeat_is_none(kubernetes, gshare, start, monkeypatch):
    def put_until_seen(*nodes):
        """A watch resumes from the last event that it has acted on."""
        for each in nodes:
            kubernetes.put("nodes", each)
        resumed = "nodes", len(kubernetes.history)
        wait_for(lambda: resumed in kubernetes.watches or kubernetes.end_watches(), what="the changes to be seen")

    names, pauses = ["a", "b", "c"], threading.Semaphore(0)  # Each pause before a report lasts until it is released.
    clock = Mock(wraps=time, sleep=Mock(side_effect=lambda _: pauses.acquire()))
    monkeypatch.setattr("workers.operator.operator.time", clock)
    start()
    put_until_seen(*map(node, names))
    pauses.release()
    wait_for(lambda: gshare.reports, what="the first report")

    put_until_seen(*(node(name, unschedulable=True) for name in names))
    assert len(gshare.reports) == 1
    pauses.release(100)
    wait_for(lambda: reported(gshare, "cordoned") == [True] * 3, what="the cordons")
    put_until_seen(node("a", unschedulable=True, heartbeat="2030-01-01T00:05:00Z"))
    time.sleep(0.5)  # Only time can show that nothing more is sent.

    assert len(gshare.reports) == 2
    clock.sleep.assert_called_with(PACE.debounce_seconds)


def test_each_change_to_one_of_our_pods_is_a_hint(kubernetes, gshare, start):
    start()
    kubernetes.put("pods", pod(9, owner="another-installation"))
    unschedulable = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
    statuses = [{"phase": "Pending"}, unschedulable, container_is(ready=True), container_is(ready=True)]
    changes = [(kubernetes.put, pod(1) | {"status": status}) for status in statuses] + [(kubernetes.delete, pod(1))]
    for count, (change, item) in enumerate(changes, 1):
        change("pods", item)
        wait_for(lambda count=count: len(gshare.hints) >= count, what="a hint")
    assert gshare.hints == [run_id(1)] * 5


def test_the_steps_of_a_start_that_goes_well_are_no_hints(kubernetes, gshare, start):
    start()
    kubernetes.put("pods", pod(1))
    wait_for(lambda: gshare.hints, what="a hint")
    kubernetes.put("pods", pod(1) | {"status": container_is(ready=False)})
    kubernetes.put("pods", pod(2))
    wait_for(lambda: run_id(2) in gshare.hints, what="the next pod's hint")
    assert gshare.hints == [run_id(1), run_id(2)]


def container_is(*, ready):
    running = {"running": {"startedAt": "2030-01-01T00:00:00Z"}}
    return {"containerStatuses": [{"name": "session", "started": True, "ready": ready, "state": running}]}


def test_a_watch_that_ends_resumes_from_its_last_bookmark(kubernetes, gshare, start):
    start()
    with kubernetes.changed:  # Both are sent together, so the hint shows that the bookmark has gone out.
        kubernetes.put("pods", pod(1))
        kubernetes.bookmark("pods")
    wait_for(lambda: gshare.hints, what="a hint")
    kubernetes.end_watches()
    wait_for(lambda: ("pods", 2) in kubernetes.watches, what="the watch to resume")
    assert gshare.hints == [run_id(1)]


def test_after_an_expired_watch_it_hints_at_exactly_what_it_missed(kubernetes, gshare, start, caplog):
    kubernetes.put("pods", pod(1))
    kubernetes.put("pods", pod(2))
    start()
    wait_for(lambda: len(gshare.hints) == 2, what="the first hints")

    with kubernetes.changed:  # No watch sees these before they are compacted away.
        kubernetes.delete("pods", pod(2))
        kubernetes.put("pods", pod(3))
        kubernetes.compact()
    wait_for(lambda: ("pods", 4) in kubernetes.watches, what="a watch from the new list")
    wait_for(lambda: len(gshare.hints) >= 4, what="the missed hints")

    assert sorted(gshare.hints[2:]) == [run_id(2), run_id(3)]
    assert logged(caplog, logging.WARNING) == []


def test_it_catches_up_after_the_api_server_restarts(kubernetes, gshare, start, caplog):
    kubernetes.put("pods", pod(1))
    start()
    wait_for(lambda: gshare.hints and gshare.reports, what="the first posts")

    kubernetes.stop()
    wait_for(lambda: logged(caplog, logging.WARNING), what="the outage to be noticed")
    kubernetes.delete("pods", pod(1))
    kubernetes.put("nodes", node("new"))
    kubernetes.start()

    wait_for(lambda: gshare.hints == [run_id(1)] * 2 and reported(gshare) == ["new"], what="what was missed")
    wait_for(lambda: "The API server is back." in logged(caplog, logging.INFO), what="the recovery to be logged")


def test_it_keeps_its_news_while_gshare_is_away_and_says_each_reason_once(kubernetes, gshare, start, caplog):
    gshare.stop()
    gshare.failure = (403, {"message": "A proxy's own refusal"})
    start()
    kubernetes.put("pods", pod(1))
    kubernetes.put("nodes", node("new"))
    wait_for(lambda: logged(caplog, logging.WARNING), what="the outage to be noticed")
    gshare.start()
    wait_for(lambda: min(gshare.failed_requests[route] for route in ("settings", "hints")) > 3, what="several tries")
    gshare.failure = None

    wait_for(lambda: gshare.hints == [run_id(1)] and reported(gshare) == ["new"], what="the news")
    wait_for(lambda: logged(caplog, logging.INFO) == ["gShare is back."], what="the recovery to be logged")
    unreachable, refused = logged(caplog, logging.WARNING)
    assert unreachable.startswith(f"gShare at {gshare.url} cannot be reached")
    assert refused == f"{gshare.url} answered 403 Forbidden. Trying again until it works."


def test_it_follows_its_service_account_token_as_that_rotates(kubernetes, gshare, start, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(kubernetes.port))
    (tmp_path / "ca.crt").write_bytes(kubernetes.certificate)
    (tmp_path / "token").write_text(kubernetes.token)
    start(source=partial(command.kubeconfig_of_this_pod, tmp_path))

    kubernetes.token = "second-token"
    (tmp_path / "draft").write_text(kubernetes.token)
    (tmp_path / "draft").replace(tmp_path / "token")  # As the kubelet does, so that it is never read half written.
    kubernetes.end_watches()
    kubernetes.put("nodes", node("new"))

    wait_for(lambda: reported(gshare) == ["new"], what="a report made with the new token")


def test_a_job_that_breaks_ends_the_operator(kubernetes, start, caplog):
    verdict = start()
    kubernetes.put("nodes", {"metadata": {"name": "without-a-status"}})
    assert verdict.result(timeout=90) is False
    assert "The operator cannot go on." in logged(caplog, logging.ERROR)


def test_waiting_hints_are_bounded_and_well_formed():
    waiting = Hints()
    waiting.add(["", "run_1", *map(run_id, range(MAX_WAITING_HINTS + 1))])
    batches = [waiting.take() for _ in range(MAX_WAITING_HINTS // HINTS_PER_POST)]
    waiting.add([run_id(10**9)])

    assert {each for batch in batches for each in batch} == set(map(run_id, range(MAX_WAITING_HINTS)))
    assert waiting.take() == [run_id(10**9)]
