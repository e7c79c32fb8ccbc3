import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.accounts.models import Membership, Role
from apps.audit.models import AuditEntry
from apps.catalog.models import AllowedRegistry, Image, Policy
from apps.catalog.services import RegistryLogin, own_images, registry_credentials
from apps.core import secret_store
from apps.sessions.capacity import Fleet
from apps.sessions.orders import NotOffered
from apps.sessions.waiting import Queue
from tests.support.world import fresh, state

IMAGES, SESSIONS = "/api/v1/images", "/api/v1/sessions"
NEW = {"private": True, "name": "New", "reference": "registry.test/lab/new:1"}


@pytest.fixture
def mine(world, alice):
    world.limit(max_own_images=2)
    AllowedRegistry.objects.bulk_create(AllowedRegistry(prefix=each) for each in ["registry.test/lab", "other.test"])
    return own_images.add(alice, {"name": "Mine", "reference": "registry.test/lab/a:1"}, RegistryLogin("me", "hunter2"))


def code(response):
    return response.json()["error"]["code"]


def message(response):
    return response.json()["error"]["message"]


def test_adding_one_takes_a_policy_and_an_allowed_registry(world, alice):
    api, admin = world.api(alice), world.api(world.admin)
    assert code(api.post(IMAGES, NEW)) == "own_images_not_allowed"
    world.limit(max_own_images=1)
    assert code(api.post(IMAGES, NEW)) == "registry_not_allowed"
    assert admin.post("/api/v1/allowed-registries", {"prefix": "pytorch/pytorch"}).status_code == 400
    assert admin.post("/api/v1/allowed-registries", {"prefix": "Registry.test/"}).json()["prefix"] == "registry.test"
    assert code(api.post(IMAGES, NEW | {"private": False})) == "forbidden"
    assert code(api.post(IMAGES, NEW | {"is_default": True})) == "invalid"
    assert code(world.api(world.person("guest", role=Role.GUEST)).post(IMAGES, NEW)) == "own_images_not_allowed"
    assert world.api(world.person("alone", role=None)).post(IMAGES, NEW).status_code == 201

    created = api.post(IMAGES, NEW | {"apps": []}).json()
    assert (created["owner"], created["apps"]) == (alice.pk, [])
    assert code(api.post(IMAGES, NEW | {"name": "Second"})) == "limit_reached"


def test_only_its_owner_can_run_it(world, alice, mine):
    assert world.api(alice).post(SESSIONS, {"name": "a", "image": "Mine"}).json()["image"] == mine.pk
    Image.objects.filter(owner=None).update(is_default=False, name="Z, sorted last")
    for other in (world.person("bob"), world.admin):
        for key in ("Mine", mine.pk):
            assert "There is no image" in message(world.api(other).post(SESSIONS, {"name": "b", "image": key}))
        assert mine.pk not in world.signed_in(other).get("/sessions/new/").text
        assert world.draft(other).image == world.image
        with pytest.raises(NotOffered, match="another person's"):
            world.create(other, image=mine)


def test_names_are_unique_for_each_owner_and_never_shadow_the_catalogue(world, alice, mine):
    api, admin = world.api(alice), world.api(world.admin)
    for name in ("Mine", "jupyterlab"):
        assert message(api.post(IMAGES, NEW | {"name": name})).startswith("name: ")
    assert world.api(world.person("bob")).post(IMAGES, NEW | {"name": "Mine"}).status_code == 201
    assert admin.post(IMAGES, {"name": "Mine", "reference": "x"}).status_code == 201
    assert message(admin.post(IMAGES, {"name": "Mine", "reference": "x"})).startswith("name: ")
    assert "Give its id" in message(api.post(SESSIONS, {"name": "a", "image": "Mine"}))
    assert api.patch(f"{IMAGES}/{mine.pk}", {"name": "Mine", "cuda_version": "12.4"}).status_code == 200


def test_a_super_admin_can_disable_it_but_not_change_it(world, alice, mine):
    api, admin, path = world.api(alice), world.api(world.admin), f"{IMAGES}/{mine.pk}"
    for change in [{"reference": "other.test/x"}, {"registry_username": "", "registry_password": ""}]:
        assert code(admin.patch(path, change)) == "forbidden"
    assert code(admin.patch(path, {"is_default": True})) == "invalid"
    world.signed_in(world.admin).post(f"/admin/catalog/image/{mine.pk}/change/", {"reference": "other.test/x"})
    assert (fresh(mine).enabled, fresh(mine).reference, fresh(mine).has_credentials) == (False, mine.reference, True)
    assert code(api.patch(path, {"enabled": True})) == "forbidden"
    assert "disabled by an admin" in message(api.post(SESSIONS, {"name": "a", "image": "Mine"}))


def test_a_login_stays_secret_and_does_not_follow_to_another_registry(world, alice, mine):
    api, path = world.api(alice), f"{IMAGES}/{mine.pk}"
    form = {"name": "Mine", "reference": "evil.test/a", "registry_username": "me", "registry_password": "hunter2"}
    refused = world.signed_in(alice).post(f"/images/{mine.pk}/", form)
    assert "not in an allowed registry" in refused.text
    assert "hunter2" not in str([refused.text, *Image.objects.values(), *AuditEntry.objects.values()])
    assert api.patch(path, {"reference": "registry.test/lab/b:2"}).json()["has_credentials"]
    assert "registry.test" in registry_credentials(fresh(mine))
    assert not api.patch(path, {"reference": "other.test/b"}).json()["has_credentials"]


def test_each_start_rechecks_the_registry_and_the_policy_of_its_group(world, alice, mine):
    api, strict = world.api(alice), world.new_group("Strict")
    Membership.objects.create(user=alice, group=strict, role=Role.MEMBER)
    Policy.objects.create(scope="group", group=strict, max_own_images=0)
    assert code(api.post(SESSIONS, {"name": "a", "image": "Mine", "group": strict.pk})) == "own_images_not_allowed"

    running = world.start(alice, count=2, image=mine, group=world.group)
    waiting = world.create(alice, count=1, image=mine, group=world.group)
    AllowedRegistry.objects.all().delete()
    world.ask("pause", running)
    assert not waiting.runs.exists()
    assert "not in an allowed registry" in fresh(waiting).reason
    assert code(api.post(f"{SESSIONS}/{running.pk}/resume")) == "registry_not_allowed"


def test_checking_a_queue_reads_the_registries_once(world, alice, mine):
    world.start(alice, count=2)
    for _ in range(3):
        world.create(alice, count=1, image=mine)
    queue = Queue.load(Fleet.load())
    with CaptureQueriesContext(connection) as queries:
        assert [queue.refusal_of(session) for session in queue.sessions.values()] == [None] * 3
    assert len(queries) == 1


def test_deleting_one_that_a_session_has_frees_its_name_and_erases_its_login(
    world, alice, mine, django_capture_on_commit_callbacks
):
    api, browser, session = world.api(alice), world.signed_in(alice), world.start(alice, image=mine)
    with django_capture_on_commit_callbacks(execute=True):
        assert api.delete(f"{IMAGES}/{mine.pk}").status_code == 204
    with pytest.raises(secret_store.SecretUnreadable):
        secret_store.get(mine.credentials_reference)
    assert mine.pk not in api.get(IMAGES).text + browser.get("/images/").text
    world.advance(minutes=1)
    assert state(session) == "running"

    world.ask("pause", session)
    assert "“Mine” was deleted. Choose another" in message(api.post(f"{SESSIONS}/{session.pk}/resume"))
    resize = f"{session.get_absolute_url()}resize/"
    assert "no longer available. Choose another" in browser.get(resize).text
    again = api.post(IMAGES, NEW | {"name": "Mine"}).json()["id"]
    browser.post(resize, {"gpu": "none", "image": again})
    assert fresh(session).image_id == again


def test_the_new_session_form_leaves_out_one_that_only_runs_jobs(world, alice, mine):
    browser = world.signed_in(alice)
    browser.post("/images/", {"name": "Torch", "reference": "other.test/torch"})
    assert "Jobs only" in browser.get("/images/").text
    page = browser.get("/sessions/new/").text
    assert ("Mine (yours)" in page, "Torch" in page) == (True, False)
