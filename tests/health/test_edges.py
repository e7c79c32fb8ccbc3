"""The admin, the API, the command and `/metrics`."""

from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from apps.audit.models import AuditEntry
from apps.health.services import fencing
from tests.health.scene import CARD, NIC, NIC_A, OTHER_CARD
from tests.support.forms import act

pytestmark = pytest.mark.embedded


def command(*arguments):
    call_command("device", *arguments, stdout=(output := StringIO()))
    return output.getvalue()


def test_the_api_shows_fences_and_returns_a_card_by_the_id_that_its_node_shows(world, scene):
    api = world.api(world.admin)
    card = api.get(f"/api/v1/nodes/{scene.node().pk}").json()["devices"][0]
    path = f"/api/v1/devices/{card['id']}"

    assert api.post(f"{path}/fence", {"note": "x" * 501}).status_code == 400
    for _ in range(2):
        fenced = api.post(f"{path}/fence", {"note": "Noisy fan."}).json()
    assert (fenced["status"], fenced["fault"]["note"]) == ("fenced", "Noisy fan.")
    assert len(api.get("/api/v1/faults?closed_at__isnull=true").json()["results"]) == 1
    assert api.post(f"{path}/return").json()["status"] == "healthy"

    assert api.get("/api/v1/faults?closed_at__isnull=true").json()["results"] == []
    assert [event["message"] for event in api.get(f"{path}/history").json()["results"]] == [
        "Returned to service by admin@example.org.",
        "Fenced by admin@example.org. Noisy fan.",
    ]
    audited = AuditEntry.objects.filter(target_id=card["id"], actor_id=world.admin.pk)
    assert [entry.action for entry in audited] == ["device.return", "device.fence"]


def test_a_new_card_can_be_fenced_before_any_sweep_has_seen_it(world):
    api = world.api(world.admin)
    card = api.get("/api/v1/nodes").json()["results"][0]["devices"][0]

    assert api.get(f"/api/v1/devices/{card['id']}/history").status_code == 200
    assert api.post(f"/api/v1/devices/{card['id']}/fence").json()["status"] == "fenced"


def test_the_admin_fences_and_returns_from_both_lists_and_shows_the_history(world, scene):
    browser, device = world.signed_in(world.admin), scene.device()
    for model in ("health_devicehealth", "fleet_device"):
        assert "Fenced 1" in act(browser, model, "fence", device.pk, answered="yes", note="<b>fan</b>")
        assert not scene.device().card.is_usable
        assert "Returned 1" in act(browser, model, "return_to_service", device.pk)
    scene.xid(79)

    page = browser.get(world.admin.notifications.get().path).content.decode()

    assert "Xid 79 (the card fell off the bus)" in page
    assert "&lt;b&gt;fan" in page
    assert "cordoned for a fault" in browser.get("/admin/fleet/node/").content.decode()
    assert browser.get("/admin/health/healthevent/", {"device__id__exact": device.pk}).status_code == 200


def test_lists_cost_no_more_with_faults(world, scene, django_assert_max_num_queries):
    scene.nics(is_healthy=False)
    for uuid in (CARD, OTHER_CARD):
        scene.xid(79, uuid)
    browser, api = world.signed_in(world.admin), world.api(world.admin)
    for model in ("devicehealth", "fault", "healthevent", "nodewatch"):
        with django_assert_max_num_queries(7):
            assert browser.get(f"/admin/health/{model}/").status_code == 200
    for path in ("devices", "faults", "nodes"):
        with django_assert_max_num_queries(5):
            assert api.get(f"/api/v1/{path}").json()["results"]


def test_the_command_lists_fences_and_unfences(scene):
    for name in ("node1", "node2"):
        scene.nics(node=name)
    with pytest.raises(CommandError, match="More than one device"):
        command("fence", NIC_A)

    assert "fenced by hand" in command("fence", NIC_A, "--node", "node1", "--note", "Bad cable.")
    [_, row] = command("list", "--troubled").splitlines()
    assert row.startswith(f"node1  NIC {NIC_A}")
    assert "healthy" in command("unfence", NIC_A, "--node", "node1")
    assert "Bad cable." in command("history", NIC_A, "--node", "node1")


def test_health_is_exported(world, scene, scrape):
    scene.count_nics(1)
    scene.nics(problem="It is down.")
    scene.xid(79)
    scene.wait(seconds=1)

    page = scrape()

    assert page.value("device_out_of_service", device=CARD, state="faulty", xid="79", gshare_cluster="lab") == 1
    assert [page.value(f"node_resource_{count}", resource=NIC) for count in ("capacity", "allocatable")] == [2, 1]
    assert page.value("node_cordoned_for_fault", node="node1") == page.value("device_exporter_unreachable") == 1
    fencing.return_to_service(scene.device(), actor=None)
    assert scrape().all("device_out_of_service") == []
