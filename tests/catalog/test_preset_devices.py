import pytest

from apps.audit.models import AuditEntry
from apps.catalog.models import Preset
from tests.pages.reading import Page, visit
from tests.support.world import fresh

pytestmark = pytest.mark.embedded

REFUSED = [
    ([], "Give a count for each resource"),
    ("amd.com/nic", "Give a count for each resource"),
    ({"nic": 1}, "is not an extended resource"),
    ({"memory": 1}, "is not an extended resource"),
    ({"AMD.com/nic": 1}, "is not an extended resource"),
    ({"amd.com/nic\n": 1}, "is not an extended resource"),
    ({"amd.com/" + "n" * 64: 1}, "is not an extended resource"),
    ({"kubernetes.io/nic": 1}, "is not an extended resource"),
    ({"requests.amd.com/nic": 1}, "is not an extended resource"),
    ({"nvidia.com/gpu": 1}, "is for GPUs"),
    ({"nvidia.com/gpumem": 1}, "is for GPUs"),
    *[({"amd.com/nic": count}, "from 1 to 1,024") for count in (0, -1, 1025, 1.5, "2", True, None)],
    ({f"amd.com/nic{number}": 1 for number in range(9)}, "at most 8"),
]


def test_the_api_takes_counts_of_extended_resources_and_nothing_else(world):
    api, path = world.api(world.admin), f"/api/v1/presets/{world.preset.pk}"
    wanted = {"amd.com/nic": 2, "nvidia.com/hostdev": 1}
    assert api.patch(path, {"resources": wanted}, format="json").json()["resources"] == wanted
    assert AuditEntry.objects.get(action="preset.update").after == {"resources": wanted}

    for resources, message in REFUSED:
        response = api.patch(path, {"resources": resources}, format="json")
        assert response.status_code == 400, resources
        assert message in response.text, resources
    assert fresh(world.preset).size == "1 CPU, 2 GiB, 2 × amd.com/nic, 1 × nvidia.com/hostdev"

    created = api.post("/api/v1/presets", {"name": "Plain", "cpus": "1", "memory_mib": 1024}, format="json")
    assert created.json()["resources"] == {}


def test_the_admin_takes_them_as_a_line_of_text(world):
    client, path = world.signed_in(world.admin), f"/admin/catalog/preset/{world.preset.pk}/change/"
    answers = {"name": "Small", "cpu_millis": 1, "memory_mib": 2048, "hourly_rate_micros": 0, "enabled": "on"}

    assert client.post(path, answers | {"resources": " amd.com/vnic: 1, amd.com/nic = 2,"}).status_code == 302
    assert Preset.objects.get().resources == {"amd.com/nic": 2, "amd.com/vnic": 1}
    assert "amd.com/nic=2, amd.com/vnic=1" in visit(client, path).values_of("value")

    for typed, message in [
        ("amd.com/nic", "Give each as a name and a count"),
        ("amd.com/nic=1, amd.com/nic=2", "only once"),
        ("amd.com/nic=0", "from 1 to 1,024"),
        ("nvidia.com/gpu=1", "is for GPUs"),
    ]:
        page = Page(client.post(path, answers | {"resources": typed}))
        assert message in page
        assert typed in page.values_of("value")

    assert client.post(path, answers | {"resources": ""}).status_code == 302
    assert Preset.objects.get().resources == {}
