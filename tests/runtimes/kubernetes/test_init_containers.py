"""What a pod's init containers do to a workspace, and what gShare makes of their end."""

from dataclasses import replace

import pytest

from apps.runtimes.kubernetes import init_containers, pods
from apps.runtimes.protocol import Phase
from tests.runtimes.kubernetes.samples import RUNNING, SPEC, pod

pytestmark = pytest.mark.embedded

INITIALIZING = {"waiting": {"reason": "PodInitializing"}}


def pod_after(state, main=INITIALIZING, **status):
    injected = {"name": "mesh", "state": RUNNING}
    return pod(
        main, initContainerStatuses=[injected, {"name": "link-volumes", "image": "lab:1", "state": state}], **status
    )


def ended(exit_code, reason, message):
    return {"terminated": {"exitCode": exit_code, "reason": reason, "message": message}}


def test_only_a_workspace_that_has_had_a_volume_waits_for_one_and_an_own_image_is_pulled_for_each():
    both = init_containers.manifests(replace(SPEC, closed_folders=("old",), former_uid=1000, always_pull=True))

    assert init_containers.manifests(SPEC) == []
    assert {each["name"]: each["imagePullPolicy"] for each in both} == {"handover": "Always", "link-volumes": "Always"}


def test_what_was_moved_is_read_from_the_pods_status():
    status = pods.status(pod_after(ended(0, "Completed", "One.\nTwo.\0\n"), RUNNING, started=True, ready=True))

    assert (status.phase, status.notice) == (Phase.READY, "One. Two.")


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        (ended(1, "Error", "~/volumes could not be set up.\n"), "~/volumes could not be set up."),
        (ended(128, "StartError", 'exec: "sh": executable file not found'), "The image has no `sh`"),
        (ended(137, "OOMKilled", ""), "could not be started: OOMKilled."),
        ({"waiting": {"reason": "ErrImagePull", "message": "no such tag"}}, "lab:1 could not be pulled: no such tag."),
    ],
)
def test_a_pod_whose_workspace_cannot_be_set_up_has_ended_with_the_reason(state, reason):
    status = pods.status(pod_after(state))

    assert (status.phase, status.notice, status.started_at) == (Phase.ENDED, "", None)
    assert reason in status.reason
