"""What deregistering does to a cluster's credential and files. test_attach.py has a real cluster."""

import base64
import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse

from apps.core import secret_store
from apps.fleet.models import Cluster
from tests.pages.reading import Page
from tests.runtimes.kubernetes.api_server import Reply, failure, serving
from tests.support.forms import act
from tests.support.world import fresh

SECRET_PATH = "/api/v1/namespaces/gshare/secrets/gshare-credential"
CLAIMS = {
    "kubernetes.io/serviceaccount/namespace": "gshare",
    "kubernetes.io/serviceaccount/secret.name": "gshare-credential",
}
TOKEN = f"header.{base64.urlsafe_b64encode(json.dumps(CLAIMS).encode()).decode().rstrip('=')}.signature"


def secret(token=TOKEN, **annotations):
    data = {"token": base64.b64encode(token.encode()).decode()}
    return Reply(200, {"kind": "Secret", "metadata": {"annotations": annotations}, "data": data})


def store(cluster, kubeconfig):
    Cluster.objects.filter(pk=cluster.pk).update(kubeconfig_reference=secret_store.put(kubeconfig))


@pytest.fixture
def kubernetes(world, tmp_path):
    with serving(tmp_path) as server:
        server.replies[f"GET {SECRET_PATH}"] = secret()
        store(world.cluster, server.kubeconfig(user={"token": TOKEN}))
        yield server


def deletions(kubernetes):
    return [request.path for request in kubernetes.requests if request.method == "DELETE"]


def deregister(*flags):
    call_command("cluster", "deregister", "lab", *flags, stdout=(output := StringIO()))
    return output.getvalue()


def news(world):
    return [each.body for each in world.admin.notifications.filter(title="lab is deregistered")]


def through_the_api(world):
    answer = world.api(world.admin).delete(f"/api/v1/clusters/{world.cluster.pk}?report=true").json()
    assert answer["credential"] == "revoked"
    return " ".join(answer["remains"])


def through_the_admin(world):
    answers = {"action": "deregister", "_selected_action": world.cluster.pk, "answered": "1"}
    return Page(world.signed_in(world.admin).post(reverse("admin:fleet_cluster_changelist"), answers)).text


@pytest.mark.parametrize("act", [lambda _world: deregister(), through_the_api, through_the_admin])
def test_the_credential_is_revoked_and_what_remains_is_said(world, kubernetes, act):
    said = act(world)
    world.run_task("tidy")

    assert deletions(kubernetes) == [SECRET_PATH]
    assert fresh(world.cluster).kubeconfig_reference == ""
    [told] = news(world)
    for text in (said, told):
        assert "Its credential is revoked" in text
        assert "kubectl -n gshare delete serviceaccount gshare" in text


def test_files_go_only_if_the_admin_says_so_and_before_the_credential(world, kubernetes, alice):
    session = world.ask("terminate", world.start(alice, name="thesis"))
    with pytest.raises(CommandError, match=r"can still be restored.*thesis \(alice@example.org\)"):
        deregister()
    assert fresh(session).can_restore

    assert "still works" in deregister("--erase-workspaces")
    assert "can no longer be restored" in alice.notifications.first().title
    assert deletions(kubernetes) == []
    world.run_task("tidy")

    assert (world.lab.workspaces, deletions(kubernetes)) == ({}, [SECRET_PATH])
    assert session.namespace in news(world)[0]


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_cluster_that_does_not_answer_is_tried_for_a_day(world, kubernetes, comes_back):
    kubernetes.replies[f"GET {SECRET_PATH}"] = Reply(401, b"A proxy's own page")
    assert "Its credential still works" in deregister()
    world.run_task("tidy")
    assert news(world) == []

    if comes_back:
        kubernetes.replies[f"GET {SECRET_PATH}"] = secret()
    world.outage(days=1)
    world.run_task("tidy")

    assert ("is revoked" if comes_back else "could not be revoked") in news(world)[0]
    assert (deletions(kubernetes), fresh(world.cluster).kubeconfig_reference) == ([SECRET_PATH] * comes_back, "")


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (failure(401), "is revoked"),
        (secret("a newer token"), "is revoked"),
        (secret(**{"meta.helm.sh/release-name": "gshare"}), "bootstrapLocalCluster=false"),
    ],
)
def test_a_secret_that_is_not_this_registrations_own_is_left(kubernetes, reply, said):
    kubernetes.replies[f"GET {SECRET_PATH}"] = reply

    assert said in deregister()
    assert deletions(kubernetes) == []


def test_a_credential_that_was_made_by_hand_is_said_to_work_still(world, kubernetes):
    store(world.cluster, kubernetes.kubeconfig())

    assert "still works, since attach_cluster did not make it" in deregister()
    assert [(each.method, each.path) for each in kubernetes.requests] == [
        ("GET", "/api/v1/namespaces/gshare-image-pulls/pods")
    ]
    assert fresh(world.cluster).kubeconfig_reference == ""


def test_a_cluster_that_is_attached_again_meanwhile_keeps_its_credential(world, kubernetes, alice):
    world.ask("terminate", world.start(alice))
    deregister("--erase-workspaces")
    store(Cluster.objects.create(name="again", uid=world.cluster.uid), kubernetes.kubeconfig(user={"token": TOKEN}))
    world.run_task("tidy")

    assert "registered again" in news(world)[0]
    assert deletions(kubernetes) == []


def test_an_owner_gets_one_notice_for_all_erased_workspaces(world, kubernetes, alice):
    for name in ("first", "second"):
        world.ask("terminate", world.start(alice, name=name))

    deregister("--erase-workspaces")

    notice = alice.notifications.get(title__contains="can no longer be restored")
    assert "“first”" in notice.body
    assert "“second”" in notice.body


def test_the_admin_reads_what_is_in_the_way_before_being_asked(world, alice):
    world.start(alice, name="thesis")
    page = act(world.signed_in(world.admin), "fleet_cluster", "deregister", world.cluster.pk)
    assert "It has 1 session to terminate first, with their workspaces: thesis" in page
