from datetime import timedelta

import pytest
from django.utils import timezone

from apps.accounts.models import Role
from apps.audit.models import AuditEntry
from apps.clusters.services import maintenance
from apps.core.limits import MAX_COMMAND_BYTES, MAX_COMMAND_WORDS
from apps.runtimes.jobs import GAP
from apps.runtimes.protocol import Phase, Rejected, Unavailable
from apps.sessions.models import Job
from apps.sessions.services import billing, job_output, jobs, lifecycle
from tests.support.fake_cluster import A100, node
from tests.support.world import fresh, micros, state, wallet

pytestmark = pytest.mark.quick

HALF = {"offering": A100, "share": 0.5}


@pytest.fixture
def api(world, alice):
    return world.api(alice)


@pytest.fixture
def submit(world, api):
    def submit(command=("python", "train.py"), **order):
        response = api.post("/api/v1/jobs", {"command": command, **order})
        assert response.status_code == 201, response.data
        world.settle()
        return Job.objects.get(pk=response.data["id"])

    return submit


@pytest.fixture
def paused(world, alice):
    return world.ask("pause", world.start(alice, share=0.25))


def finish(world, job, exit_code=0):
    world.lab.finish(job.session, exit_code)
    world.advance(seconds=15)


def outcome(job):
    return fresh(job).state, fresh(job).exit_code


def titles(user):
    return list(user.notifications.filter(topic="sessions").order_by("pk").values_list("title", flat=True))


def attempts(world):
    return [(spec.job.id, spec.job.attempt) for spec in world.lab.created if spec.job]


def test_a_job_ends_by_itself_is_billed_to_its_end_and_keeps_its_log(world, alice, api, submit):
    job = submit(gpu=HALF, directory="project")
    assert (job.state, world.lab.pod_of(job.session).spec.job.directory) == ("running", "project")
    world.advance(minutes=30)
    world.lab.pod_of(job.session).output = "loss 0.1\n"

    finish(world, job, 3)

    shown = api.get(f"/api/v1/jobs/{job.pk}").data
    assert (shown["state"], shown["exit_code"], shown["cost"]) == ("failed", 3, "1.000000")
    assert (wallet(alice).balance_micros, wallet(alice).held_micros) == (micros(99), 0)
    log = api.get(f"/api/v1/jobs/{job.pk}/logs").data
    assert log == {"text": "loss 0.1\n", "offset": 0, "next_offset": 9, "is_complete": True}
    assert titles(alice) == ["Job “python train.py” failed"]
    assert (state(job.session), world.lab.pods) == ("paused", {})
    world.assert_sound()


def test_a_job_that_is_over_before_it_is_seen_is_billed_for_the_time_that_it_ran(world, submit):
    world.lab.slow_to_start = True
    job = submit(gpu=HALF)
    world.outage(minutes=10)
    world.lab.pod_of(job.session).started_at = timezone.now()
    world.outage(minutes=3)
    world.lab.finish(job.session)
    world.outage(minutes=10)

    world.settle()

    assert (outcome(job), fresh(job).cost_micros) == (("succeeded", 0), micros(0.1))
    world.assert_sound()


def test_a_sessions_jobs_take_turns_each_at_its_own_size_and_leave_the_session_as_it_was(world, submit, paused):
    sizes = [{"gpu": {"offering": A100, "count": 2}}, {}, {"gpu": None}]
    submitted = [submit(session=paused.pk, **size) for size in sizes]
    assert [fresh(job).state for job in submitted] == ["running", "queued", "queued"]

    for job, exit_code in zip(submitted, [0, 1, 0], strict=True):
        finish(world, job, exit_code)

    assert [outcome(job) for job in submitted] == [("succeeded", 0), ("failed", 1), ("succeeded", 0)]
    assert [job.runs.get().gpu_milli for job in submitted] == [2000, 250, 0]
    assert world.ask("resume", paused).live_run.gpu_milli == 250
    assert world.lab.pod_of(paused).spec.job is None
    world.assert_sound()


def test_jobs_wait_for_quota_where_a_session_is_refused(world, submit):
    world.limit(max_concurrent_sessions=1)
    first, second = submit(), submit()
    assert "Waiting for quota" in fresh(second).reason

    finish(world, first)

    assert fresh(second).state == "running"


def test_a_job_that_can_no_longer_start_fails_and_the_next_has_its_turn(world, submit, paused):
    first, doomed, last = submit(session=paused.pk), submit(session=paused.pk), submit(session=paused.pk, gpu=None)
    type(world.a100).objects.update(enabled=False)

    finish(world, first)

    assert (outcome(doomed), fresh(last).state) == (("failed", None), "running")
    assert "no longer offered" in fresh(doomed).reason


def test_an_image_that_cannot_start_fails_the_job_once_even_with_requeue(world, alice, submit):
    world.lab.apply_error = Rejected("The image could not be pulled.")
    job = submit(requeue=True)

    assert (outcome(job), job.reason, job.attempt) == (("failed", None), "The image could not be pulled.", 1)
    assert titles(alice) == ["Job “python train.py” failed"]


def drain(world, job):
    maintenance.drain(job.runs.first().node, actor=world.admin)
    world.advance(minutes=2, step=timedelta(minutes=1))


def evict(world, job):
    world.lab.crash(job.session, "The pod was evicted.")
    world.advance(seconds=15)


def vanish(world, job):
    world.lab.lose_pod(job.session)
    world.advance(seconds=15)


def kill_node(world, job):
    name = job.runs.first().node.name
    world.lab.unplug(name)
    world.advance(minutes=5, step=timedelta(seconds=30))
    assert len(attempts(world)) == 1  # It may still be running there.
    world.lab.plug_in(name)
    world.advance(minutes=1, step=timedelta(seconds=15))


@pytest.mark.parametrize("mishap", [drain, evict, vanish, kill_node])
@pytest.mark.parametrize("requeue", [False, True])
def test_a_job_that_is_cut_short_begins_again_only_if_it_opted_in(world, submit, mishap, requeue):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    job = submit(gpu=HALF, requeue=requeue)
    world.advance(minutes=5)

    mishap(world, job)

    assert attempts(world) == [(job.pk, 1), (job.pk, 2)][: 1 + requeue]
    assert outcome(job) == ("running" if requeue else "interrupted", None)
    world.assert_sound()


def test_a_job_that_finishes_just_before_a_drain_stops_it_does_not_begin_again(world, submit):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    job = submit(gpu=HALF, requeue=True)
    maintenance.drain(job.runs.get().node, actor=world.admin)
    world.outage(minutes=2)
    world.lab.finish(job.session)

    world.run_task("bill")
    world.settle()

    assert (job.runs.get().stop_cause, outcome(job), len(attempts(world))) == ("drain", ("succeeded", 0), 1)


def test_a_job_that_never_began_moves_on_as_the_same_attempt(world, submit):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    world.lab.unschedulable_nodes = {"node1", "node2"}
    job = submit(gpu=HALF)
    world.lab.unschedulable_nodes = {job.runs.get().node.name}

    world.advance(minutes=2)

    assert (fresh(job).state, attempts(world)) == ("running", [(job.pk, 1), (job.pk, 1)])


def test_requeueing_gives_up_in_the_end(world, submit, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_JOB_ATTEMPTS", 2)
    job = submit(requeue=True)

    evict(world, job)
    evict(world, job)

    assert (outcome(job), len(attempts(world))) == (("interrupted", None), 2)


def test_nothing_that_people_or_tasks_repeat_runs_a_job_twice(world, api, paused):
    order, key = {"command": ["true"], "session": paused.pk}, {"Idempotency-Key": "once"}
    [job_id] = {api.post("/api/v1/jobs", order, headers=key).data["id"] for _ in range(2)}
    world.settle()

    for verb in ("restart", "resume", "connect"):
        assert api.post(f"/api/v1/sessions/{paused.pk}/{verb}").json()["error"]["code"] == "has_job"
    world.run_task("advance_jobs", paused.pk)
    finish(world, Job.objects.get())
    world.run_task("advance_jobs", paused.pk)
    world.ask("resume", paused)

    assert attempts(world) == [(job_id, 1)]


def test_cancelling_stops_one_job_and_pausing_stops_them_all(world, api, submit, paused):
    running, waiting, next_up, last = (submit(session=paused.pk, requeue=True) for _ in range(4))

    for job in (waiting, running, running):
        assert api.post(f"/api/v1/jobs/{job.pk}/cancel").status_code == 200
    world.settle()
    assert [fresh(job).state for job in (running, waiting, next_up)] == ["cancelled", "cancelled", "running"]
    world.ask("pause", paused, world.admin)

    assert [fresh(job).state for job in (next_up, last)] == ["cancelled", "cancelled"]
    assert fresh(paused).can_resume
    world.assert_sound()


def test_terminating_a_session_cancels_its_jobs(world, api, submit):
    job = submit(requeue=True)
    later = submit(session=job.session_id)

    world.ask("terminate", job.session)

    assert [fresh(each).state for each in (job, later, job.session)] == ["cancelled", "cancelled", "terminated"]
    assert api.post("/api/v1/jobs", {"command": ["true"], "session": job.session_id}).status_code == 409


def test_a_workspace_that_was_only_for_its_job_is_terminated_once(world, submit):
    job = submit(discard_workspace=True)
    finish(world, job)
    assert state(job.session) == "terminated"

    world.ask("restore", job.session)
    finish(world, submit(session=job.session_id))

    assert state(job.session) == "paused"


@pytest.mark.parametrize(
    ("ending", "then"),
    [("own cancel", "terminated"), ("admin's cancel", "paused"), ("admin's pause", "paused"), ("limit", "paused")],
)
def test_a_workspace_is_discarded_only_if_its_job_ended_as_its_owner_meant(world, alice, submit, ending, then):
    job = submit(discard_workspace=True)
    endings = {
        "own cancel": lambda: jobs.cancel(job, actor=alice),
        "admin's cancel": lambda: jobs.cancel(job, actor=world.admin),
        "admin's pause": lambda: lifecycle.pause(job.session, actor=world.admin),
        "limit": lambda: world.limit(max_runtime_seconds=60),
    }

    endings[ending]()
    world.advance(minutes=3, step=timedelta(minutes=1))

    assert state(job.session) == then


@pytest.mark.parametrize("ends_early", [False, True])
def test_an_admin_s_notice_pauses_the_session_and_not_only_one_job(world, submit, paused, ends_early):
    first, second = submit(session=paused.pk), submit(session=paused.pk)
    billing.pause_with_notice(paused, actor=world.admin)

    if ends_early:
        finish(world, first)
    world.advance(minutes=11)

    assert (fresh(second).state, state(paused)) == ("cancelled", "paused")


def test_only_the_newest_of_a_person_s_long_logs_are_kept(world, submit, monkeypatch):
    monkeypatch.setattr(job_output, "MAX_LONG_JOB_LOGS", 1)
    ended = []
    for length in (5, job_output.PAGE_LENGTH + 1, job_output.PAGE_LENGTH + 2):
        ended.append(job := submit())
        job_output.append(job.pk, "x" * length)
        finish(world, job)

    assert [len(job_output.read_all(job)) for job in ended] == [5, 0, job_output.PAGE_LENGTH + 2]


def test_each_job_has_the_whole_maximum_runtime(world, submit, paused):
    world.limit(max_runtime_seconds=3600)
    first, second = submit(session=paused.pk), submit(session=paused.pk)
    world.advance(minutes=50)
    finish(world, first)

    world.advance(minutes=50)
    assert fresh(second).state == "running"
    world.advance(minutes=15)

    assert (fresh(second).state, fresh(second).reason) == ("interrupted", "It reached its maximum runtime.")


@pytest.mark.parametrize(
    ("order", "status"),
    [
        ({"command": " \n"}, 400),
        ({"command": []}, 400),
        ({"command": [" "]}, 400),
        ({"command": ["a\0"]}, 400),
        ({"command": ["a"] * (MAX_COMMAND_WORDS + 1)}, 400),
        ({"command": ["é" * MAX_COMMAND_BYTES]}, 400),
        ({"workspace_gib": 5}, 400),
        ({"discard_workspace": True}, 400),
        ({"gpu": {"offering": A100, "count": 8}}, 422),
    ],
)
def test_a_bad_order_is_refused_and_changes_nothing(api, paused, order, status):
    response = api.post("/api/v1/jobs", {"command": ["true"], "session": paused.pk, **order})

    assert (response.status_code, Job.objects.count(), fresh(paused).can_resume) == (status, 0, True)


def test_a_running_session_has_to_be_paused_first(world, alice, api):
    response = api.post("/api/v1/jobs", {"command": ["true"], "session": world.start(alice).pk})

    assert response.json()["error"]["message"] == "A session that is running cannot be given a job. Pause it first."


def test_a_groups_admin_sees_the_session_but_never_the_command(world, submit):
    job = submit(["curl", "--user", "alice:hunter2"])
    lead = world.api(world.person("lead", role=Role.GROUP_ADMIN))
    finish(world, job)

    assert lead.get("/api/v1/jobs").data["results"] == []
    assert lead.post("/api/v1/jobs", {"command": ["true"], "session": job.session_id}).status_code == 403
    assert "hunter2" not in f"{lead.get('/api/v1/sessions').data} {list(AuditEntry.objects.values())}"


def test_a_log_is_followed_by_offset_without_secrets_and_outlives_its_node(world, api, submit):
    api.post("/api/v1/variables", {"name": "HF_TOKEN", "value": "hf_0123456789"})
    job = submit()
    pod, path = world.lab.pod_of(job.session), f"/api/v1/jobs/{job.pk}/logs"
    assert pod.spec.environment == {"HF_TOKEN": "hf_0123456789"}

    pod.output = "using hf_0123456789\0\n"
    first = api.get(path).data
    pod.output += "épochs\n"
    world.run_task("collect_outputs")
    world.lab.unplug("node1")
    world.advance(minutes=3, step=timedelta(seconds=15))
    second = api.get(path, {"offset": first["next_offset"]}).data

    assert (first["text"], first["is_complete"]) == ("using (hidden)\n", False)
    assert (second["text"], second["is_complete"]) == (f"épochs\n{GAP}", True)
    assert api.get(f"/api/v1/sessions/{job.session_id}/logs").data["text"] == f"using (hidden)\népochs\n{GAP}"


def test_only_the_end_of_a_long_log_is_kept_and_only_for_a_time(world, submit, monkeypatch, settings):
    monkeypatch.setattr(job_output, "PAGE_LENGTH", 4)
    monkeypatch.setattr(job_output, "MAX_JOB_LOG_LENGTH", 10)
    job = submit()
    for text in ("abc", "defghijklmnopqrstuvw", "xyz"):
        world.lab.pod_of(job.session).output += text
        world.run_task("collect_outputs")
    finish(world, job)

    pages = [job_output.read(job, 0)]
    while not pages[-1].is_complete:
        pages.append(job_output.read(job, pages[-1].next_offset))
    assert [(page.offset, page.text) for page in pages] == [(17, "rstu"), (21, "vwxy"), (25, "z")]
    assert job_output.read(job, 999) == job_output.Page("", 26, is_complete=True)

    world.outage(days=settings.JOB_LOG_DAYS + 1)
    world.run_task("apply_retention")
    assert job_output.read(job, 0) == job_output.Page("", 26, is_complete=True)


def test_a_finished_jobs_pod_waits_a_little_for_its_log_to_be_read(world, submit):
    patient, hopeless = submit(), submit()
    world.lab.log_error = Unavailable("The kubelet did not answer.")
    finish(world, hopeless)
    world.advance(minutes=1)
    world.lab.pod_of(patient.session).output = "done\n"
    finish(world, patient)
    assert (outcome(hopeless), world.lab.pod_of(patient.session).phase) == (("succeeded", 0), Phase.ENDED)

    world.lab.log_error = None
    world.settle()

    assert job_output.read(fresh(patient), 0) == job_output.Page("done\n", 0, is_complete=True)


def test_a_script_is_named_by_its_lines(world, alice):
    script = "#!/bin/bash\n# Train.\ncd  a;\n\npython train.py \\\n  --lr 1\nmake\n"

    job = world.api(alice).post("/api/v1/jobs", {"command": script}).json()

    assert (job["name"], job["is_named"]) == ("cd a; python train.py --lr 1; make", False)


def test_jobs_are_submitted_read_and_stopped_on_pages(world, alice, paused):
    browser = world.signed_in(alice)
    page = browser.post(f"/sessions/{paused.pk}/jobs/new/", {"command": "cd a\r\nmake"}).url
    world.settle()
    job = Job.objects.get()
    world.lab.pod_of(paused).output = "<b>built</b>\n"

    assert (page, job.command) == (job.get_absolute_url(), ["cd a\nmake"])
    assert '<pre class="commands">cd a\nmake</pre>' in browser.get(page).text
    assert "&lt;b&gt;built" in browser.get(page).text
    assert browser.get(f"{page}log/").text == "<b>built</b>\n"
    browser.post(f"{page}cancel/")
    world.settle()
    assert fresh(job).state == "cancelled"

    order = {"name": "Nightly", "gpu": "none", "preset": world.preset.pk, "image": world.image.pk, "command": "make"}
    answer = browser.post("/sessions/new/", order | {"as_job": "on"})
    assert answer.url == Job.objects.get(name="Nightly").get_absolute_url()


@pytest.mark.parametrize("count", [1, 8])
def test_listing_jobs_costs_the_same_for_any_number(api, submit, count, django_assert_max_num_queries):
    for _ in range(count):
        submit()
    with django_assert_max_num_queries(4):
        assert len(api.get("/api/v1/jobs").data["results"]) == count
