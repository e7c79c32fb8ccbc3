"""A real server and a real Kubernetes cluster."""

import pytest

from apps.runtimes.kubernetes import objects
from tests.end_to_end.journey import assert_billed_exactly, quarter_card, work_pause_resume_and_terminate
from tests.support.waiting import wait_for

pytestmark = pytest.mark.cluster


def test_a_session_runs_restricted_keeps_its_files_and_is_billed_exactly(cluster, server, api):
    session, kubernetes = quarter_card(api), cluster.client()
    api.wait_until(session, "running")

    namespace = api.get(f"/groups/{session['group']}")["namespace"]
    labels = kubernetes.find(objects.NAMESPACES, namespace)["metadata"]["labels"]
    [pod] = kubernetes.items(objects.PODS, namespace=namespace)
    [reserved] = [card for node in api.results("/nodes") for card in node["devices"] if card["reserved_slots"]]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    assert pod["metadata"]["annotations"]["nvidia.com/use-gpuuuid"] == reserved["uuid"]
    assert pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpucores"] == "25"

    work_pause_resume_and_terminate(api, session)

    assert_billed_exactly(server, api, session)
    for resource in (objects.PODS, objects.SECRETS):
        assert kubernetes.items(resource, namespace=namespace) == []
    assert "Traceback" not in server.output()


@pytest.mark.embedded
def test_a_start_interrupted_by_kill_9_makes_one_pod_and_one_bill(cluster, server, api):
    session, kubernetes = quarter_card(api), cluster.client()
    namespace = api.get(f"/groups/{session['group']}")["namespace"]
    [pod] = wait_for(lambda: kubernetes.items(objects.PODS, namespace=namespace), what="the pod")
    server.kill()

    server.start()
    api.wait_until(session, "running")
    assert [each["metadata"]["uid"] for each in kubernetes.items(objects.PODS, namespace=namespace)] == [
        pod["metadata"]["uid"]
    ]
    wait_for(lambda: api.get(f"/sessions/{session['id']}")["running_seconds"] > 2, what="time to bill")
    api.post(f"/sessions/{session['id']}/pause")
    api.wait_until(session, "paused")
    assert len(api.results(f"/sessions/{session['id']}/runs")) == 1
    assert_billed_exactly(server, api, session)
