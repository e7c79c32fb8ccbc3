import json
import re

import pytest

from apps.audit.models import AuditEntry
from apps.catalog import cuda
from apps.catalog.models import Image, Policy, Preset
from apps.catalog.policies import Limits, limits_for
from apps.catalog.services import registry_credentials
from tests.support.world import fresh

pytestmark = pytest.mark.quick


@pytest.fixture
def api(world):
    return world.api(world.admin)


def test_each_limit_comes_from_the_narrowest_policy_that_sets_it(world, alice):
    world.limit(max_concurrent_sessions=1, max_gpu_milli=1, max_cpu_millis=1, max_runtime_seconds=1)
    Policy.objects.create(scope="user", user=alice, max_runtime_seconds=0)
    Policy.objects.create(scope="group", group=world.group, max_cpu_millis=3, max_runtime_seconds=3)
    Policy.objects.create(scope="organization", organization=world.organization, max_gpu_milli=2, max_cpu_millis=2)

    assert limits_for(alice, world.group) == Limits(1, 2, 3, max_runtime_seconds=0)
    assert limits_for(world.admin, world.new_group("Independent")) == Limits(1, 1, 1, max_runtime_seconds=1)


def test_a_policy_is_set_and_lifted_through_the_api(world, api, alice):
    [policy] = api.get("/api/v1/policies?scope=global").json()["results"]
    path = f"/api/v1/policies/{policy['id']}"
    assert api.patch(path, {"max_gpus": 0.5, "idle_timeout_seconds": 60}).json()["max_gpus"] == "0.500"
    assert limits_for(alice, world.group) == Limits(max_gpu_milli=500, idle_timeout_seconds=60)
    api.patch(path, {"max_gpus": None})
    assert limits_for(alice, world.group) == Limits(idle_timeout_seconds=60)


def test_there_is_always_exactly_one_global_policy(api, alice):
    path = f"/api/v1/policies/{Policy.objects.get().pk}"
    assert api.post("/api/v1/policies", {"scope": "global"}).status_code == 400
    assert api.patch(path, {"scope": "user", "user": alice.pk}).status_code == 400
    assert api.delete(path).status_code == 409
    assert "that the scope calls for" in api.post("/api/v1/policies", {"scope": "group"}).json()["error"]["message"]


def test_a_new_default_replaces_the_old(world, api):
    api.post("/api/v1/presets", {"name": "Big", "cpus": "2.5", "memory_mib": 8192, "is_default": True})
    assert Preset.objects.get(is_default=True).size == "2.5 CPUs, 8 GiB"


def test_what_a_session_uses_cannot_be_deleted(world, api, alice):
    world.start(alice)
    error = api.delete(f"/api/v1/images/{world.image.pk}").json()["error"]
    assert error["message"].startswith("Image “JupyterLab” is still used by 1 session (work). It cannot be deleted")
    assert "Stop offering it instead." in error["message"]
    assert not AuditEntry.objects.filter(action="image.delete").exists()


@pytest.mark.parametrize("reference", ["", "two words", "-flag", "lab:1\nkind: Pod", "x" * 501])
def test_an_image_reference_is_only_a_reference(api, reference):
    assert api.post("/api/v1/images", {"name": "x", "reference": reference}).status_code == 400


@pytest.mark.parametrize(
    ("reference", "registry"),
    [("registry.example.org:5000/a/b:1", "registry.example.org:5000"), ("team/lab", "https://index.docker.io/v1/")],
)
def test_a_registry_login_is_stored_secretly_kept_and_dropped(api, reference, registry):
    login = {"registry_username": "robot", "registry_password": "hunter2"}
    created = api.post("/api/v1/images", {"name": "Private", "reference": reference, **login}).json()
    image, path = Image.objects.get(pk=created["id"]), f"/api/v1/images/{created['id']}"
    assert list(json.loads(registry_credentials(image))["auths"]) == [registry]
    assert "hunter2" not in str([created, *Image.objects.values(), *AuditEntry.objects.values()])

    assert api.patch(path, {"name": "Renamed"}).json()["has_credentials"]
    assert api.patch(path, {"registry_username": "alone"}).status_code == 400
    api.patch(path, dict.fromkeys(login, ""))
    assert registry_credentials(fresh(image)) == ""


@pytest.mark.parametrize(
    ("model", "version"),
    [("NVIDIA A100-SXM4-40GB", "11.0"), ("NVIDIA A10", "11.1"), ("NVIDIA H100 80GB HBM3", "11.8"), ("NVIDIA X1", "")],
)
def test_a_known_card_has_an_oldest_cuda_version(model, version):
    assert cuda.first_release_for(model) == version


@pytest.mark.parametrize("apps", [[], ["emacs"], ["terminal", "terminal"], "terminal"])
def test_an_image_declares_some_of_the_known_apps(world, api, apps):
    assert api.patch(f"/api/v1/images/{world.image.pk}", {"apps": apps}).json()["error"]["message"].startswith("apps")


def test_the_session_page_offers_each_app_of_the_image(world, api, alice):
    api.patch(f"/api/v1/images/{world.image.pk}", {"apps": ["vscode", "terminal"]})
    session, browser = world.start(alice), world.signed_in(alice)
    assert re.findall(r'name="app" value="(\w+)"', browser.get(session.get_absolute_url()).text) == [
        "vscode",
        "terminal",
    ]
    assert "next=%2Fterminals%2F1&" in browser.post(f"/sessions/{session.pk}/connect/", {"app": "terminal"})["Location"]
