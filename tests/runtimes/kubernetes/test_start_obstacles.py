"""What keeps a pod from starting, in the words of kube-scheduler, HAMi, the kubelet, containerd and CRI-O."""

from datetime import UTC, datetime

import pytest

from apps.runtimes.kubernetes import pods
from apps.runtimes.protocol import Phase
from tests.runtimes.kubernetes.samples import RUNNING, pod

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

PULL = 'failed to pull and unpack image "registry.test/denied/notfound:503": '
URL = "https://registry.test/v2/denied/notfound/manifests/503"
TOO_MANY = f"{PULL}unexpected status from HEAD request to {URL}: 429 Too Many Requests"
BACKING_OFF = {"waiting": {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "registry.test/lab:1"'}}


def unscheduled(reason, message):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return pods.status(pod(node_name=None, conditions=[condition]))


def event(minute, reason, message=""):
    times = {"firstTimestamp": f"2026-03-01T10:0{minute}:00Z", "lastTimestamp": f"2026-03-01T10:0{minute}:00Z"}
    return {"metadata": {"name": f"run-x.{minute}"}, "reason": reason, "message": message, **times}


def failing_with(message):
    return pods.status(pod({"waiting": {"reason": "ErrImagePull", "message": message}}))


@pytest.mark.parametrize(
    "message",
    [
        "binding rejected: node gpu-1 has been locked within 5m0s: node lock contention",
        "failed to set node lock (node=gpu-1): node gpu-1 is locked: node lock contention",
        "node gpu-1 has been locked within 5 minutes",
    ],
)
def test_hamis_node_lock_is_no_refusal(message):
    status = unscheduled("SchedulerError", message)

    assert (status.unschedulable, status.unbound, status.node_busy) == (False, True, True)
    assert status.reason.startswith("Waiting for HAMi")


def test_nor_is_a_scheduler_that_is_too_busy_to_answer():
    status = unscheduled("SchedulerError", 'Post "https://127.0.0.1:443/bind": context deadline exceeded')

    assert (status.unschedulable, status.node_busy, "deadline exceeded" in status.reason) == (False, True, True)


@pytest.mark.parametrize(
    ("reason", "message"),
    [
        ("Unschedulable", "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims. not found"),
        ("Unschedulable", '0/2 nodes are available: persistentvolumeclaim "ses-1" not found.'),
        ("SchedulerError", 'running PreBind plugin "VolumeBinding": Operation cannot be fulfilled on persistentvo'),
    ],
)
def test_a_claim_that_is_still_binding_is_said_to_be_just_that(reason, message):
    status = unscheduled(reason, message)

    assert (status.unschedulable, status.unbound, status.node_busy) == (False, True, False)
    assert status.reason == "Waiting for the cluster to provide the session's storage."


def test_a_pod_that_hami_cannot_fit_is_refused_in_its_words():
    status = unscheduled("Unschedulable", "0/2 nodes are available: 1 1/2 CardInsufficientMemory.")

    assert (status.unschedulable, status.unbound, "CardInsufficientMemory" in status.reason) == (True, False, True)


def test_a_kubelets_refusal_counts_only_for_a_pod_that_never_began():
    refusal = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "Allocate failed"}

    status = pods.status(pod(**refusal))

    assert (status.phase, status.unschedulable, status.ended_at) == (Phase.ENDED, True, None)
    assert status.reason == "The node refused the pod: Allocate failed."
    assert not pods.status(pod(RUNNING, **refusal)).unschedulable
    assert not pods.status(pod(phase="Failed", reason="Evicted")).unschedulable


@pytest.mark.parametrize(
    "message",
    [
        "pull QPS exceeded",
        TOO_MANY,
        "reading manifest 1 in docker.io/a/b: toomanyrequests: You have reached your pull rate limit",
        "denied: Rate exceeded",
        f"{PULL}unexpected status code {URL}: 503 Service Unavailable",
        f'{PULL}Head "{URL}": dial tcp 192.0.2.1:443: i/o timeout',
        f"{PULL}lookup registry.test on 192.0.2.53:53: server misbehaving",
        f"{PULL}failed to copy: unexpected EOF",
    ],
)
def test_a_pull_error_that_can_pass_is_waited_out(message):
    status = failing_with(message)

    assert (status.phase, "could not be pulled so far" in status.reason) == (Phase.STARTING, True)


@pytest.mark.parametrize(
    "message",
    [
        f"rpc error: code = NotFound desc = {PULL}registry.test/lab:1: not found",
        "reading manifest 1 in registry.test/lab: manifest unknown",
        f"{PULL}pull access denied, repository does not exist or may require authorization",
        f"{PULL}unexpected status from HEAD request to {URL}: 401 Unauthorized",
        f"{PULL}unexpected status from HEAD request to {URL}: 403 Forbidden",
        f"{PULL}no match for platform in manifest",
        f"{PULL}dial tcp: lookup registry.test on 192.0.2.53:53: no such host",
        f"{PULL}tls: failed to verify certificate: x509: certificate signed by unknown authority",
    ],
)
def test_one_that_cannot_pass_ends_the_start_at_once(message):
    assert failing_with(message).phase is Phase.ENDED


def test_an_older_kubelets_back_off_is_judged_by_its_events():
    def after(error):
        return pods.status(pod(BACKING_OFF), events=[event(1, "Failed", f"Failed to pull image: {error}")])

    assert pods.status(pod(BACKING_OFF)).phase is Phase.STARTING
    assert after("manifest unknown").phase is Phase.ENDED
    assert after(TOO_MANY).pull_failing_since == datetime(2026, 3, 1, 10, 1, tzinfo=UTC)
    assert "429 Too Many Requests" in after(TOO_MANY).reason


def test_a_new_try_that_is_under_way_is_a_download_whatever_hami_reports_late():
    events = [event(1, "Failed", f"Failed to pull image: {TOO_MANY}"), event(2, "Pulling"), event(3, "BindingSucceed")]

    status = pods.status(pod(BACKING_OFF), events=events)

    assert (status.reason, status.pull_failing_since) == ("Downloading the image.", None)
