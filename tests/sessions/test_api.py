import pytest

from apps.sessions.models import Session
from tests.support.world import state

pytestmark = pytest.mark.quick


@pytest.fixture
def api(world, alice):
    return world.api(alice)


def test_a_session_is_created_shown_and_opened(world, alice, api):
    created = api.post("/api/v1/sessions", {"name": "thesis", "gpu": {"offering": world.a100.pk, "share": 0.25}})
    assert (created.status_code, created.json()["state"]) == (201, "starting")
    path = f"/api/v1/sessions/{created.json()['id']}"
    assert api.post(f"{path}/connect").json()["error"]["code"] == "wrong_state"
    world.settle()
    world.advance(minutes=30)

    assert api.get(path).json() == {
        "id": created.json()["id"],
        "name": "thesis",
        "state": "running",
        "reason": "Ready to open.",
        "owner": alice.pk,
        "group": world.group.pk,
        "cluster": world.cluster.pk,
        "image_name": "JupyterLab",
        "preset_name": "Small",
        "image": world.image.pk,
        "preset": world.preset.pk,
        "gpu": {
            "offering": world.a100.pk,
            "gpu_model": "NVIDIA A100-SXM4-40GB",
            "simulated": False,
            "count": 1,
            "share": 0.25,
            "core_share": 0.25,
        },
        "offerings": [world.a100.pk],
        "apps": ["jupyterlab"],
        "workspace_gib": 10,
        "hourly_rate": "1.000000",
        "cost": "0.500000",
        "running_seconds": 1800.0,
        "planned_stop_at": None,
        "gives_way_at": None,
        "is_out_of_touch": False,
        "spot": False,
        "created_at": "2030-03-10T09:00:00Z",
        "state_changed_at": "2030-03-10T09:00:00Z",
        "volumes": [],
        "volume_paths": [],
        "expires_at": None,
        "purge_due_at": None,
        "job": None,
        "safe_mode": False,
    }
    assert ".localhost:8000/.gshare/enter?next=%2Flab&link=" in api.post(f"{path}/connect").json()["url"]
    assert (
        api.get("/api/v1/wallets/me").json().items()
        >= {"balance": "100.000000", "held": "0.750000", "available": "99.250000"}.items()
    )


def test_catalogue_entries_can_be_named_instead_of_identified(api):
    gpu = {"offering": "NVIDIA A100-SXM4-40GB", "count": 2}
    body = {"name": "x", "gpu": gpu, "preset": "Small", "image": "JupyterLab", "cluster": "lab"}
    assert api.post("/api/v1/sessions", body).json()["gpu"]["count"] == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": " "}, "name: This field may not be blank."),
        ({"name": "x" * 101}, "no more than 100 characters"),
        ({"name": "a\0b"}, "Null characters"),
        ({"gpus": 1}, "gpus: There is no such field."),
        ({"gpu": "one"}, "gpu: Invalid data"),
        ({"gpu": {"offering": "any", "offerings": ["any"], "count": 1}}, "Give either `offering` or `offerings`."),
        ({"gpu": {"offering": "H900", "count": 1}}, "There is no offering “H900”."),
        ({"gpu": {"offering": ["x"], "count": 1}}, "gpu.offering: Not a valid string."),
        ({"workspace_gib": 0}, "workspace_gib"),
        ({"workspace_gib": 10**30}, "workspace_gib"),
        ({"preset": "a\0"}, "preset"),
    ],
)
def test_a_bad_request_is_named_and_creates_nothing(api, change, message):
    error = api.post("/api/v1/sessions", {"name": "x"} | change).json()["error"]
    assert error["code"] == "invalid"
    assert message in error["message"]
    assert not Session.objects.exists()


@pytest.mark.parametrize(
    "size",
    [
        *({"share": share} for share in (0, -1, 0.009, 1.001, "NaN", "1e999999", "half", True, None)),
        *({"count": count} for count in (0, 9, 1.5, True, None)),
        {},
        {"share": 0.5, "count": 2},
        {"core_share": 0.5},
    ],
)
def test_an_impossible_gpu_size_is_refused(world, api, size):
    response = api.post("/api/v1/sessions", {"name": "x", "gpu": {"offering": world.a100.pk, **size}})
    assert response.status_code == 400
    assert response.json()["error"]["message"].startswith("gpu")


def test_another_group_is_indistinguishable_from_none(world, api):
    hidden = world.new_group("Hidden").pk
    missing = "grp_" + "0" * 26
    answers = [api.post("/api/v1/sessions", {"name": "x", "group": pk}).json()["error"] for pk in (hidden, missing)]
    assert answers[0]["message"].replace(hidden, missing) == answers[1]["message"]
    assert [api.get(f"/api/v1/sessions?group={pk}").status_code for pk in (hidden, missing)] == [200, 200]


def test_a_quote_and_the_capacity_tell_what_would_happen(world, alice, api):
    world.start(alice, count=1)
    world.start(alice, share=0.25)

    def quote(**size):
        answer = api.post("/api/v1/sessions/quote", {"gpu": {"offering": world.a100.pk, **size}}).json()
        return answer["outlook"], answer["hourly_rate"], answer["hold"]

    assert quote(share=0.75) == ("starts_now", "3.000000", "0.750000")
    assert quote(count=1) == ("will_wait", "4.000000", "1.000000")
    assert quote(count=3)[0] == "refused"
    [free] = api.get("/api/v1/capacity").json()["results"]
    assert (free["cards"], free["whole_cards_free"], free["largest_share_free"]) == (2, 0, "0.750")


def test_a_repeated_restart_with_one_key_restarts_once(world, alice, api):
    session = world.start(alice)
    for _ in range(2):
        api.post(f"/api/v1/sessions/{session.pk}/restart", headers={"Idempotency-Key": "again"})
        world.settle()
    assert (state(session), session.runs.count()) == ("running", 2)


@pytest.mark.parametrize("sessions", [1, 12])
def test_a_list_costs_the_same_however_long(world, alice, api, sessions, django_assert_num_queries):
    for _ in range(sessions):
        world.ask("restart", world.start(alice, share=0.125))
    api.get("/api/v1/users/me")  # The token's first use is recorded.
    with django_assert_num_queries(6):
        assert len(api.get("/api/v1/sessions").json()["results"]) == sessions


def test_each_session_of_a_page_shows_its_own_gpu(world, alice, api):
    sizes = [{"share": 0.25}, {"share": 0.5, "core_share": 0.25}, {"share": 0.5}, {"count": 1}, {"count": 2}]
    for size in sizes:
        api.post("/api/v1/sessions", {"name": "x", "gpu": {"offering": world.a100.pk, **size}})

    shown = [session["gpu"] for session in api.get("/api/v1/sessions").json()["results"]]

    assert sorted((gpu["count"], gpu["share"], gpu["core_share"]) for gpu in shown) == [
        (1, 0.25, 0.25),
        (1, 0.5, 0.25),
        (1, 0.5, 0.5),
        (1, 1, 1),
        (2, 1, 1),
    ]
