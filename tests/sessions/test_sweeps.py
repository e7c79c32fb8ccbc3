from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.accounts.models import Role
from apps.audit.models import AuditEntry
from apps.catalog.models import Offering
from apps.clusters.services import maintenance
from apps.sessions.models import Job, SavedSize, Session, Sweep
from apps.sessions.services import lifecycle
from apps.sessions.services.sweeps import MOST_IN_QUEUE
from tests.storage.scene import Scene
from tests.support.fake_cluster import A100, node
from tests.support.world import fresh, micros, state, wallet

pytestmark = [pytest.mark.quick, pytest.mark.embedded]  # test_sweep_races.py has PostgreSQL.

WHOLE = {"offering": A100, "count": 1}
QUARTER = {"offering": A100, "share": 0.25}


@pytest.fixture
def api(world, alice):
    return world.api(alice)


@pytest.fixture
def submit(world, api):
    def submit(**order):
        model, path = (Sweep, "sweeps") if order.keys() & {"array", "grid"} else (Job, "jobs")
        response = api.post(f"/api/v1/{path}", {"command": ["python", "train.py"], **order})
        assert response.status_code == 201, response.text
        settle(world)
        return model.objects.get(pk=response.data["id"])

    return submit


@pytest.fixture
def paused(world, alice):
    return world.ask("pause", world.start(alice, share=0.25, name="thesis"))


def settle(world):
    world.run_task("release_jobs")
    world.settle()


def finish(world, *jobs, exit_code=0):
    for job in jobs:
        world.lab.finish(fresh(job).session, exit_code)
    world.advance(seconds=15)


def running(sweep):
    return list(sweep.jobs.filter(state="running").order_by("array_index"))


def states(sweep):
    return list(sweep.jobs.order_by("array_index").values_list("state", flat=True))


def notices(user):
    return list(user.notifications.filter(topic="sessions").order_by("pk").values_list("title", "body"))


def variables_of(world, job):
    spec = world.lab.pod_of(fresh(job).session).spec
    return spec.environment | spec.job.environment


def test_a_sweep_is_one_row_with_one_notice_and_leaves_nothing_behind(world, alice, api, submit):
    sweep = submit(array="1-5%2", gpu=QUARTER, env={"DATA": "small"}, name="lr")
    seen = []
    while batch := running(sweep):
        seen.append([int(variables_of(world, job)["GSHARE_ARRAY_INDEX"]) for job in batch])
        assert {variables_of(world, job)["DATA"] for job in batch} == {"small"}
        assert api.get("/api/v1/sessions").data["results"] == api.get("/api/v1/jobs").data["results"] == []
        world.advance(minutes=6)
        finish(world, *batch)

    assert seen == [[1, 2], [3, 4], [5]]
    [shown] = api.get("/api/v1/sweeps").data["results"]
    assert (shown["state"], shown["counts"]["succeeded"], shown["cost"]) == ("succeeded", 5, "0.500000")
    assert (wallet(alice).balance_micros, wallet(alice).held_micros) == (micros(99.5), 0)
    assert notices(alice) == [("Sweep “lr” succeeded", "5 succeeded. It cost 0.50 credits.")]
    assert set(Session.objects.values_list("state", "purge_due_at")) == {("terminated", None)}
    assert (world.lab.pods, world.lab.workspaces) == ({}, {})
    for tab in ("current", "terminated"):
        assert not world.signed_in(alice).get("/", {"show": tab}).context["sessions"].page


def test_a_grid_sets_each_combination_over_a_persons_own_variables(world, api, submit):
    api.post("/api/v1/variables", {"name": "lr", "value": "mine"})
    sweep = submit(grid={"lr": ["0.10", 1e-3], "seed": [1, 2]})

    given = [(each["lr"], each["seed"]) for each in (variables_of(world, job) for job in running(sweep))]

    assert given == [("0.10", "1"), ("0.10", "2"), ("0.001", "1"), ("0.001", "2")]
    assert "0.10" not in str(list(AuditEntry.objects.filter(action__startswith="sweep").values("after")))


def test_a_thousand_jobs_are_one_request_however_often_it_is_sent(world, api):
    def post(array):
        with CaptureQueriesContext(connection) as queries:
            order = {"command": ["true"], "gpu": WHOLE, "array": array}
            answer = api.post("/api/v1/sweeps", order, headers={"Idempotency-Key": array}).data
        return answer["id"], sum(not query["sql"].startswith('INSERT INTO "gpu_sessions_job"') for query in queries)

    _, few = post("1-20")
    (sweep_id, many), (repeated, _) = post("1-1000"), post("1-1000")

    assert (repeated, Job.objects.filter(sweep=sweep_id).count()) == (sweep_id, 1000)
    assert many <= few
    assert Session.objects.filter(job__sweep=sweep_id).count() == MOST_IN_QUEUE


def test_it_fills_whatever_room_there_is_and_gives_way_to_someone_who_has_used_less(world, submit):
    sweep = submit(array="1-12", gpu={"offering": A100, "share": 0.2})
    assert len(running(sweep)) == 10
    theirs = world.create(world.person("bob"), share=0.2)

    finish(world, running(sweep)[0])

    assert (state(theirs), len(running(sweep))) == ("running", 9)


def test_its_jobs_keep_to_quota_and_take_none_of_a_persons_storage(world, alice, submit):
    world.limit(max_gpu_milli=500, max_storage_gib=20)  # For the volume that has its outputs, and one session.
    sweep = submit(array="1-4", gpu=QUARTER)

    assert states(sweep) == ["running", "running", "queued", "queued"]
    assert state(world.start(alice)) == "running"


def test_one_cancel_ends_it_all_and_retry_can_take_it_up_again(world, alice, api, submit):
    sweep = submit(array="1-5%3", gpu=WHOLE, name="lr")
    finish(world, running(sweep)[0])

    api.post(f"/api/v1/sweeps/{sweep.pk}/cancel")
    settle(world)

    assert (states(sweep), world.lab.pods) == (["succeeded"] + ["cancelled"] * 4, {})
    assert [title for title, _ in notices(alice)] == ["Sweep “lr” was cancelled"]
    assert fresh(sweep).reason == "1 succeeded, 4 cancelled. Cancelled by its owner."
    assert api.post(f"/api/v1/sweeps/{sweep.pk}/retry").json()["error"]["code"] == "nothing_to_retry"
    api.post(f"/api/v1/sweeps/{sweep.pk}/retry", {"cancelled": True})
    settle(world)
    assert [job.array_index for job in running(sweep)] == [2, 3]


def test_retry_runs_only_what_failed_as_its_next_attempt_at_todays_price(world, alice, api, submit):
    sweep = submit(array="1-3", gpu=QUARTER, name="lr")
    good, bad, unwanted = running(sweep)
    finish(world, good)
    finish(world, bad, exit_code=3)
    api.post(f"/api/v1/jobs/{unwanted.pk}/cancel")
    settle(world)
    assert fresh(sweep).reason == "1 succeeded, 1 failed, 1 cancelled. Index 2: The command exited with code 3."
    Offering.objects.update(hourly_rate_micros=micros(8))

    answers = [api.post(f"/api/v1/sweeps/{sweep.pk}/retry").status_code for _ in range(2)]
    settle(world)

    assert (answers, states(sweep), state(sweep)) == ([200, 409], ["succeeded", "running", "cancelled"], "running")
    assert world.lab.pod_of(fresh(bad).session).spec.job.attempt == 2
    assert [run.gpu_rate_micros for run in bad.runs.order_by("pk")] == [micros(4), micros(8)]
    assert "Attempt 2 follows" in api.get(f"/api/v1/jobs/{bad.pk}/logs").data["text"]


def test_its_later_jobs_start_at_the_price_of_its_submission(world, submit):
    sweep = submit(array="1-2%1", gpu=WHOLE)
    Offering.objects.update(hourly_rate_micros=micros(40))

    finish(world, *running(sweep))

    assert running(sweep)[0].runs.get().gpu_rate_micros == micros(4)


def test_out_of_credit_it_waits_and_says_so_once_and_goes_on_when_there_is_more(world):
    bob = world.person("bob", balance=1.5)
    answer = world.api(bob).post("/api/v1/sweeps", {"command": ["true"], "gpu": WHOLE, "array": "1-4", "name": "x"})
    sweep = Sweep.objects.get(pk=answer.data["id"])

    for _ in range(6):
        world.advance(minutes=5)
        settle(world)

    assert states(sweep) == ["interrupted"] + ["queued"] * 3
    assert [title for title, _ in notices(bob)] == ["Sweep “x” is waiting for credit"]
    assert "credit" in fresh(sweep).reason
    world.grant(bob, 100)
    settle(world)
    assert [job.array_index for job in running(sweep)] == [2, 3]


def test_what_can_no_longer_start_fails_at_once_without_a_session_for_each(world, submit):
    sweep = submit(array="1-50%1", gpu=WHOLE)
    Offering.objects.update(enabled=False)

    finish(world, *running(sweep))

    assert (states(sweep), Session.objects.count()) == (["succeeded"] + ["failed"] * 49, 2)
    assert "no longer offered" in fresh(sweep).reason


def test_a_drained_job_begins_again_in_its_own_workspace_without_a_notice(world, alice, submit):
    sweep = submit(array="1", gpu=WHOLE, requeue=True)
    [job] = running(sweep)
    world.set_nodes(node("node1", cards=2), node("node2", cards=2))

    maintenance.drain(job.runs.get().node, actor=world.admin)
    world.advance(minutes=2, step=timedelta(minutes=1))

    assert (fresh(job).attempt, fresh(job).session, states(sweep)) == (2, job.session, ["running"])
    assert notices(alice) == []


def test_a_retried_job_waits_until_its_attempt_on_a_dead_node_is_gone(world, api, submit):
    sweep = submit(array="1", gpu=WHOLE)
    [job] = running(sweep)
    world.set_nodes(node("node1", cards=2), node("node2", cards=2))
    world.lab.unplug("node1")
    world.advance(minutes=5, step=timedelta(seconds=30))
    assert states(sweep) == ["interrupted"]

    api.post(f"/api/v1/sweeps/{sweep.pk}/retry")
    settle(world)
    assert states(sweep) == ["queued"]

    lifecycle.attest_node_is_off(job.runs.get(), actor=world.admin)
    world.advance(seconds=15)
    settle(world)
    assert states(sweep) == ["running"]


def test_a_group_admin_who_pauses_one_of_its_sessions_is_not_given_the_next(world, submit):
    sweep, lead = submit(array="1-5%3", gpu=WHOLE, env={"HF": "private"}), world.person("lead", role=Role.GROUP_ADMIN)
    listed = world.api(lead).get("/api/v1/sessions", {"state": "running"}).data["results"]
    assert len(listed) == 2
    assert "train.py" not in str(listed)

    world.ask("pause", running(sweep)[0].session, actor=lead)

    assert states(sweep) == ["cancelled", "running"] + ["cancelled"] * 3


def test_in_a_session_its_jobs_take_turns_at_their_own_size(world, alice, submit, paused):
    sweep = submit(array="1-2", session=paused.pk, gpu=WHOLE)
    later = submit(session=paused.pk)

    for expected in (["running", "queued"], ["succeeded", "running"]):
        assert (states(sweep), fresh(paused).live_run.gpu_milli) == (expected, 1000)
        finish(world, *running(sweep))

    assert (state(sweep), state(later), fresh(paused).live_run.gpu_milli) == ("succeeded", "running", 250)
    assert len(notices(alice)) == 1


def test_each_of_its_jobs_has_its_volumes(world, alice, submit):
    sweep = submit(array="1-2", volumes=[Scene(world).personal(alice, name="data").pk])

    for job in running(sweep):
        assert "data" in [mount.folder for mount in world.lab.pod_of(job.session).spec.volumes]
    assert len(running(sweep)) == 2


def test_retention_forgets_a_sweep_as_a_whole(world, settings, submit, paused):
    settings.RETENTION_DAYS = settings.RETENTION_DAYS | {"job": 1}
    sweep = submit(array="1-2", session=paused.pk, gpu=None)
    finish(world, *running(sweep))
    world.outage(hours=23)
    finish(world, *running(sweep))
    world.outage(hours=2)
    world.run_task("apply_retention")
    assert states(sweep) == ["succeeded"] * 2

    world.outage(days=1)
    world.run_task("apply_retention")

    assert (Sweep.objects.count(), Job.objects.count(), SavedSize.objects.count()) == (0, 0, 0)


def test_a_bad_order_is_refused_whole(world, api):
    world.limit(max_runtime_seconds=3600)
    orders = {
        "Give an array, or a grid": {},
        "not both": {"array": "1", "grid": {"a": [1]}},
        "makes 1,024": {"grid": {name: [0, 1] for name in "abcdefghij"}},
        "may not be empty": {"grid": {"a": []}},
        "both in the grid and": {"grid": {"a": [1]}, "env": {"a": "2"}},
        "LD_PRELOAD cannot be set": {"grid": {"LD_PRELOAD": ["x"]}},
        "CUDA_DEVICE_MEMORY_LIMIT cannot be set": {"array": "1", "env": {"CUDA_DEVICE_MEMORY_LIMIT": "80g"}},
        "GSHARE_ARRAY_INDEX cannot be set": {"array": "1", "env": {"GSHARE_ARRAY_INDEX": "7"}},
        "Null characters": {"array": "1", "env": {"a": "\0"}},
        "at most 32 KiB": {"grid": {"a": ["x" * 20000]}, "env": {"b": "x" * 20000}},
        "8 MiB together": {"array": "1-1000", "env": {"a": "x" * 10000}},
        "is no time": {"array": "1", "time": "soon"},
        "maximum runtime is 1 h": {"array": "1", "time": "2h"},
        "You have no job or sweep": {"array": "1", "after": ["nothing"]},
    }
    for problem, order in orders.items():
        response = api.post("/api/v1/sweeps", {"command": ["true"], **order})
        assert response.status_code in (400, 409), problem
        assert problem in str(response.json())
    assert (Session.objects.count(), Job.objects.count()) == (0, 0)


# Waiting for others


def test_a_job_waits_for_success_and_holds_nothing_meanwhile(world, alice, submit):
    first = submit(name="train")
    second = submit(after=["train"], gpu=WHOLE)
    assert (second.state, second.reason) == ("queued", "Waiting for the job “train”.")
    assert (second.runs.count(), wallet(alice).held_micros) == (0, 0)

    finish(world, first)

    assert state(second) == "running"


def test_a_failure_cancels_what_comes_after_it_with_the_reason_but_not_after_any(world, alice, submit):
    first = submit(name="train")
    second = submit(after=[first.pk], name="test", discard_workspace=True)
    third, regardless = submit(array="1-3", after=[second.pk]), submit(after_any=[first.pk])

    finish(world, first, exit_code=1)
    settle(world)

    reason = f"It was to run after the job “train” ({first.pk}), which failed."
    assert (state(second), fresh(second).reason, state(second.session)) == ("cancelled", reason, "terminated")
    assert ("Job “test” was cancelled", reason) in notices(alice)
    assert (state(third), states(third)) == ("cancelled", ["cancelled"] * 3)
    assert fresh(third).reason.endswith("which was cancelled.")
    assert state(regardless) == "running"
    assert submit(after=[first.pk]).reason == reason


def test_a_job_after_a_sweep_leaves_its_session_to_its_owner_until_then(world, submit, paused):
    sweep = submit(array="1-2")
    report = submit(session=paused.pk, after=[sweep.pk])
    assert state(world.ask("resume", paused)) == "running"
    assert "is to run here" in world.signed_in(paused.owner).get(paused.get_absolute_url()).text
    finish(world, running(sweep)[0])
    assert fresh(report).reason == "Waiting for the sweep “python train.py”."

    finish(world, *running(sweep))
    settle(world)
    assert fresh(report).reason == "Waiting for “thesis” to be paused."

    world.ask("pause", paused)
    settle(world)
    assert state(report) == "running"


def test_a_held_job_lets_others_by_but_keeps_its_turn_behind_what_it_waits_for(world, submit, paused):
    elsewhere, first = submit(), submit(session=paused.pk)
    held, second = submit(session=paused.pk, after=[elsewhere.pk]), submit(session=paused.pk, after=[first.pk])
    third = submit(session=paused.pk)

    finish(world, first)
    assert [state(job) for job in (held, second, third)] == ["queued", "running", "queued"]

    world.ask("terminate", paused)
    assert {state(job) for job in (held, second, third)} == {"cancelled"}


def test_terminating_a_session_cancels_the_job_that_is_held_in_it(world, submit, paused):
    held = submit(session=paused.pk, after=[submit().pk])

    world.ask("terminate", paused)

    assert (state(held), fresh(held).reason) == ("cancelled", "Terminated by its owner.")


def test_nobody_waits_for_another_persons_job_or_for_one_of_two_namesakes(world, api, submit):
    first, _ = submit(name="train"), submit(name="train")

    theirs = world.api(world.admin).post("/api/v1/jobs", {"command": ["true"], "after": [first.pk]})
    ambiguous = api.post("/api/v1/jobs", {"command": ["true"], "after": ["train"]})

    assert "You have no job" in theirs.text
    assert first.pk in ambiguous.text


# Time limits and places


def test_a_job_stops_at_its_time_limit_and_its_session_does_not_keep_it(world, alice, submit, paused):
    job = submit(session=paused.pk, gpu=WHOLE, time="30", name="x")
    assert world.lab.pod_of(paused).spec.time_limit_seconds == 30 * 60 + 30

    world.advance(minutes=35)

    assert (state(job), fresh(job).cost_micros) == ("interrupted", micros(2))
    assert notices(alice) == [("Job “x” was interrupted", "It reached its time limit of 30 min.")]
    world.ask("resume", paused)
    assert world.lab.pod_of(paused).spec.time_limit_seconds is None


def test_a_queued_job_shows_its_place(world, alice, api, submit):
    blocker = submit(gpu={"offering": A100, "count": 2})
    first, second = submit(gpu=WHOLE), submit(gpu=WHOLE)
    behind, held = submit(session=second.session_id), submit(after=[blocker.pk])

    rows = {row["id"]: row for row in api.get("/api/v1/jobs").data["results"]}

    places = [
        [rows[job.pk][key] for key in ("position", "waiting", "jobs_ahead")] for job in (first, second, behind, held)
    ]
    assert places == [[1, 2, 0], [2, 2, 0], [None, None, 1], [None, None, 0]]
    for path in ("/jobs/", second.get_absolute_url()):
        assert "Number 2 of 2 in the queue." in world.signed_in(alice).get(path).text
