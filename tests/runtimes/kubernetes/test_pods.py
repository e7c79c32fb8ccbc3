from datetime import UTC, datetime

import pytest

from apps.runtimes.kubernetes import pods
from apps.runtimes.protocol import Phase, WorkloadStatus
from tests.runtimes.kubernetes.samples import DRAINED, HANDLE, RUN_ID, RUNNING, URL, lease, pod, ready_pod, terminated

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def at(hour, minute=0):
    return datetime(2026, 3, 1, hour, minute, tzinfo=UTC)


def waiting(reason, **more):
    return {"waiting": {"reason": reason, **more}}


def event(order, reason, message=""):
    metadata = {"name": f"run-x.18{order}"}
    return {
        "metadata": metadata,
        "lastTimestamp": "2026-03-01T10:00:00Z",
        "reason": reason,
        "message": message,
    }


CREATING = waiting("ContainerCreating")
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "message": "1 node CardInsufficientMemory"}
MARKED_NOT_READY = {"type": "Ready", "status": "False", "lastTransitionTime": "2026-03-01T10:31:00Z"}


@pytest.mark.parametrize(
    ("starting", "events", "reason"),
    [
        (
            pod(node_name=None),
            [],
            "Waiting for the cluster to schedule the pod and provide the workspace volume.",
        ),
        (
            pod(node_name=None, conditions=[UNSCHEDULABLE]),
            [],
            "The cluster cannot schedule the pod yet: 1 node CardInsufficientMemory.",
        ),
        (pod(), [], "Creating the container."),
        (pod(CREATING), [event(2, "Pulling"), event(1, "FailedMount")], "Downloading the image."),
        (pod(CREATING), [event(1, "Pulling"), event(2, "Pulled")], "Creating the container."),
        (
            pod(CREATING),
            [event(1, "FailedAttachVolume", "Multi-Attach error")],
            "Waiting for the workspace volume: Multi-Attach error.",
        ),
        (
            pod(waiting("CreateContainerConfigError", message="failed to sync secret cache")),
            [],
            "The container cannot be created yet: failed to sync secret cache.",
        ),
        (pod(RUNNING), [], "Waiting for JupyterLab to answer."),
        (pod(RUNNING, started=True), [], "Waiting for JupyterLab to answer."),
    ],
)
def test_start_says_what_it_waits_for(starting, events, reason):
    status = pods.status(starting, events=events)

    assert (status.run_id, status.handle, status.phase, status.reason) == (RUN_ID, HANDLE, Phase.STARTING, reason)


@pytest.mark.parametrize(
    ("conditions", "unschedulable"),
    [([], False), ([UNSCHEDULABLE], True), ([UNSCHEDULABLE | {"reason": "SchedulingGated"}], False)],
)
def test_pod_is_unschedulable_only_once_the_scheduler_has_tried(conditions, unschedulable):
    assert pods.status(pod(node_name=None, conditions=conditions)).unschedulable is unschedulable


@pytest.mark.parametrize(
    ("ready", "reason"),
    [
        (ready_pod(), ""),
        (ready_pod(conditions=[MARKED_NOT_READY]), ""),
        (pod(RUNNING, started=True, deleted=True), "The pod was deleted."),
    ],
)
def test_app_that_has_answered_stays_ready_for_as_long_as_it_runs(ready, reason):
    assert pods.status(ready, alive_at=at(12)) == WorkloadStatus(
        RUN_ID, Phase.READY, reason, URL, at(12), handle=HANDLE, pod_uid="5c1f"
    )


@pytest.mark.parametrize(
    ("ended", "reason"),
    [
        (pod(terminated("Completed", 0)), "JupyterLab was shut down."),
        (pod(terminated("OOMKilled", 0)), "JupyterLab was shut down."),
        (
            pod(terminated("Error", 137)),
            "JupyterLab was killed, most likely because the session used more memory than its limit.",
        ),
        (pod(terminated("Error", 1)), "JupyterLab exited with code 1."),
        (pod(terminated("Error", 127)), "The image has no `jupyter` command."),
        (pod(terminated("OOMKilled", 137)), "The session used more memory than its limit, and was killed."),
        (
            pod(terminated("StartError", 128, message='exec: "python3": not found')),
            'The image could not be started: exec: "python3": not found.',
        ),
        (pod(terminated("Error", 137), deleted=True), "The pod was deleted."),
        (
            pod(terminated("Completed", 0), deleted=True, conditions=[DRAINED]),
            "The pod was evicted: Eviction API: evicting.",
        ),
        (
            pod(
                terminated("Error", 137),
                phase="Failed",
                reason="Evicted",
                message="The node was low on disk. ",
            ),
            "The pod was evicted: The node was low on disk.",
        ),
    ],
)
def test_end_has_a_reason_and_the_containers_own_time_however_late_it_is_seen(ended, reason):
    expected = WorkloadStatus(RUN_ID, Phase.ENDED, reason, alive_at=at(11), ended_at=at(11), handle=HANDLE)

    assert pods.status(ended, alive_at=at(12)) == expected


@pytest.mark.parametrize(
    ("ended", "reason"),
    [
        (
            pod(waiting("ErrImagePull", message="manifest unknown")),
            "The image registry.test/lab:1 could not be pulled: manifest unknown.",
        ),
        (
            pod(waiting("InvalidImageName")),
            "The image registry.test/lab:1 could not be pulled: InvalidImageName.",
        ),
        (pod(CREATING, deleted=True), "The pod was deleted."),
        (pod(terminated("Unknown", 255)), "The node lost the session, most likely by restarting."),
        (
            pod(terminated("ContainerStatusUnknown", 137, finishedAt=None)),
            "The node lost the session, most likely by restarting.",
        ),
    ],
)
def test_end_that_nothing_witnessed_has_no_time_to_bill_up_to(ended, reason):
    pull_failure = reason if "could not be pulled" in reason else ""
    expected = WorkloadStatus(RUN_ID, Phase.ENDED, reason, pull_failure=pull_failure, handle=HANDLE)

    assert pods.status(ended, alive_at=at(12)) == expected


@pytest.mark.parametrize(
    ("running", "heartbeat", "alive_at"),
    [
        pytest.param(ready_pod(), lease("2026-03-01T10:30:00.000000Z"), at(10, 30), id="last heartbeat"),
        pytest.param(ready_pod(), lease("2026-03-01T15:00:00.000000Z"), at(12), id="node's clock is ahead"),
        pytest.param(ready_pod(), lease("2026-03-01T09:59:55.000000Z"), at(10), id="started since"),
        pytest.param(ready_pod(), None, None, id="no lease"),
        pytest.param(pod(CREATING), lease("2026-03-01T10:30:00.000000Z"), None, id="not running"),
        pytest.param(
            ready_pod(conditions=[MARKED_NOT_READY]),
            lease("2026-03-01T10:30:00.000000Z"),
            at(10, 30),
            id="node died",
        ),
        pytest.param(
            ready_pod(conditions=[MARKED_NOT_READY]),
            lease("2026-03-01T11:59:00.000000Z"),
            None,
            id="node is back but has not reported its pods",
        ),
    ],
)
def test_lease_vouches_for_a_running_pod(running, heartbeat, alive_at):
    assert pods.alive_by_lease(running, heartbeat, not_after=at(12)) == alive_at
