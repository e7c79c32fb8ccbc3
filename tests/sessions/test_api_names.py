"""The API takes a name wherever the command line does."""

import pytest

from apps.accounts.models import Membership, User
from apps.catalog.models import Offering
from apps.personal.services import variables
from apps.sessions.models import Job, Session
from apps.sessions.services import sharing
from tests.storage.scene import Scene
from tests.support.fake_cluster import A100, node
from tests.support.world import state

pytestmark = pytest.mark.embedded


@pytest.fixture
def api(world, alice):
    return world.api(alice)


def error(response):
    return response.json()["error"]


def test_a_session_and_its_job_are_reached_by_name(api, world, alice):
    session = world.start(alice, name="My thesis")
    assert api.get("/api/v1/sessions/My%20thesis?wait=1").json()["id"] == session.pk
    assert api.post("/api/v1/sessions/My%20thesis/pause").json()["state"] == "pausing"
    world.settle()
    job = api.post("/api/v1/jobs", {"session": "My thesis", "name": "train", "command": ["true"]}).json()
    assert [row["id"] for row in api.get("/api/v1/jobs?session=My%20thesis").json()["results"]] == [job["id"]]
    assert api.post("/api/v1/jobs/train/cancel").json()["id"] == job["id"]


def test_an_unknown_name_lists_the_callers_own_and_nobody_elses(api, world, alice):
    User.objects.filter(pk=alice.pk).update(is_super_admin=True)
    world.create(alice, name="thesis")
    theirs = world.start(world.person("bob"), name="secret plan")
    for name in ("secret%20plan", "a%00b"):
        refused = api.post(f"/api/v1/sessions/{name}/terminate")
        assert (refused.status_code, error(refused)["details"]) == (404, {"choices": ["thesis"]})
    assert state(theirs) == "running"


def test_namesakes_are_never_guessed_between(api, world, alice):
    old = world.ask("terminate", world.start(alice))
    first, second = world.start(alice), world.start(alice)
    refused = api.post("/api/v1/sessions/work/pause")
    assert (refused.status_code, set(error(refused)["details"]["ids"])) == (409, {first.pk, second.pk})
    assert api.post("/api/v1/sessions/work/restore").json()["id"] == old.pk


def test_a_repeated_request_does_not_reach_whatever_has_the_name_by_then(api, world, alice):
    def terminate():
        return api.post("/api/v1/sessions/work/terminate", headers={"Idempotency-Key": "once"}).json()["id"]

    first = world.start(alice)
    assert terminate() == first.pk
    world.settle()
    second = world.start(alice)
    assert (terminate(), state(second)) == (first.pk, "running")


def test_a_shared_session_is_entered_by_name_unless_the_caller_has_ever_had_that_name(api, world, alice):
    theirs = world.start(bob := world.person("bob"), name="demo")
    sharing.share(theirs, port=8000, emails=[alice.email], actor=bob)
    assert theirs.pk[4:].lower() in api.get("/api/v1/sessions/demo/address?port=8000").json()["url"]
    assert api.get("/api/v1/sessions/demo").status_code == 404
    world.ask("terminate", world.start(alice, name="demo"))
    assert error(api.post("/api/v1/sessions/demo/connect", {"port": 8000}))["code"] == "wrong_state"


@pytest.mark.parametrize(
    ("field", "choice"), [("cluster", "“lab”"), ("preset", "“Small”"), ("image", "“JupyterLab”"), ("group", "“Vision”")]
)
def test_an_unknown_name_in_a_body_lists_the_choices(api, field, choice):
    refused = api.post("/api/v1/sessions", {"name": "x", field: "typo"})
    assert refused.status_code == 400
    assert choice in error(refused)["message"].partition("Choose from:")[2]


def test_a_sweep_is_named_in_a_filter_and_is_one_of_the_choices_to_wait_for(api, world):
    order = {"name": "rates", "command": ["true"], "array": "1-2"}
    own = api.post("/api/v1/sweeps", order).json()["id"]
    world.api(world.person("bob")).post("/api/v1/sweeps", order | {"name": "secret plan"})
    api.post("/api/v1/jobs", {"name": "train", "command": ["true"]})

    assert [job["sweep"] for job in api.get("/api/v1/jobs?sweep=rates").json()["results"]] == [own, own]
    refused = api.post("/api/v1/jobs", {"command": ["true"], "after": ["typo"]})
    assert "Choose from: “rates”, “train”." in str(error(refused))


def test_a_model_is_named_by_whole_words_or_not_at_all(api, world):
    world.set_nodes(node("node1", cards=2), node("node2", cards=1, model="NVIDIA A10"))
    Offering.objects.update(enabled=True)

    def models(**gpu):
        answer = api.post("/api/v1/sessions", {"name": "x", "gpu": {"share": 0.25, **gpu}}).json()
        return {Offering.objects.get(pk=pk).gpu_model for pk in answer["offerings"]}

    assert models(offering="a10") == {"NVIDIA A10"}
    assert models() == models(offering="any") == models(offerings=["nvidia"]) == {"NVIDIA A10", A100}
    refused = api.post("/api/v1/sessions", {"name": "x", "gpu": {"count": 1, "offerings": []}})
    assert refused.status_code == 400


def test_volumes_and_groups_are_named_and_namesakes_say_whose_they_are(api, world, alice):
    scene = Scene(world)
    Membership.objects.create(user=alice, group=world.new_group("Speech"))
    body = {"name": "data", "size_gib": 1, "group": "Vision"}
    assert "shared on lab" in error(api.post("/api/v1/volumes", body))["message"]
    own = api.post("/api/v1/volumes", body | {"storage_class": "shared"}).json()["id"]
    session = api.post("/api/v1/sessions", {"name": "x", "group": "Vision", "volumes": ["data"]}).json()
    assert (session["group"], session["volumes"]) == (world.group.pk, [own])
    scene.share(course := scene.of_group("data"))
    told = error(api.get("/api/v1/volumes/data"))["message"]
    assert f"{own} (alice@example.org, Vision, lab)" in told
    assert f"{course.pk} (Vision, lab)" in told


def test_an_admins_name_does_not_mean_a_members_volume(world):
    scene = Scene(world)
    volume = scene.personal(scene.student, "data")
    assert world.api(scene.lead).delete("/api/v1/volumes/data").status_code == 404
    assert world.api(scene.student).delete("/api/v1/volumes/data").status_code == 204
    assert world.api(scene.student).post("/api/v1/volumes/data/restore").json()["id"] == volume.pk


def test_a_variable_is_deleted_by_name_and_only_ones_own(api, world, alice):
    User.objects.filter(pk=alice.pk).update(is_super_admin=True)
    for person in (alice, bob := world.person("bob")):
        variables.set_variable(person, name="HF_TOKEN", value="a long secret", hide_in_logs=True)
    assert [api.delete("/api/v1/variables/HF_TOKEN").status_code for _ in range(2)] == [204, 404]
    assert bob.variables.count() == 1


def test_a_jobs_size_is_its_own_whatever_its_session_has(api, world, alice):
    world.ask("pause", session := world.start(alice, share="0.5"))
    first = api.post("/api/v1/jobs", {"session": "work", "command": ["true"], "gpu": {"count": 2}}).json()["id"]
    second = api.post("/api/v1/jobs", {"session": "work", "command": ["true"]}).json()["id"]

    def sizes():
        gpus = [api.get(f"/api/v1/jobs/{pk}/size").json()["gpu"] for pk in (first, second)]
        return [(gpu["count"], gpu["share"]) for gpu in gpus]

    assert sizes() == [(2, 1), (1, 0.5)]
    for _ in range(2):
        world.settle()
        world.lab.finish(Session.objects.get(pk=session.pk), 0)
        world.advance(seconds=1)
    assert not Job.objects.unfinished().exists()
    api.post("/api/v1/sessions/work/resume", {"gpu": None})
    assert sizes() == [(2, 1), (1, 0.5)]


def test_a_bookings_name_means_its_next_week(api):
    times = {"starts_at": "2030-03-11T10:00", "ends_at": "2030-03-11T11:00", "weeks": 3}
    made = api.post("/api/v1/bookings", {"name": "Lab", "gpu": {"offering": "a100", "share": 0.25}, **times})
    assert api.post("/api/v1/bookings/Lab/cancel").json()["id"] == made.json()["id"]
    assert api.get("/api/v1/bookings/Lab").json()["starts_at"].startswith("2030-03-18")
