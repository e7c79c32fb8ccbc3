import json

import pytest

from apps.sessions.models import Job, Session
from gsharectl.errors import Exit
from tests.gsharectl.site import LOST_ANSWER

pytestmark = pytest.mark.embedded


@pytest.fixture
def step(world):
    """What the running job does next."""

    def happen(text, exit_code):
        world.settle()
        session = Session.objects.get(job__isnull=False)
        world.lab.pod_of(session).output += text
        if exit_code is not None:
            world.lab.finish(session, exit_code)
            world.advance(seconds=1)

    return lambda text="", exit_code=None: lambda: happen(text, exit_code)


def test_run_prints_only_the_id_and_submits_once_however_many_answers_are_lost(ctl, site):
    site.fail("POST", LOST_ANSWER, LOST_ANSWER)
    result = ctl("run --gpu 1/2 --cwd project --requeue --rm -- python 'a b.py' --json -- --wait")
    job = Job.objects.get()
    assert (result.status, result.out) == (0, f"{job.pk}\n")
    assert job.command == ["python", "a b.py", "--json", "--", "--wait"]
    assert (job.directory, job.requeue, job.discard_workspace) == ("project", True, True)


def test_following_prints_everything_once_across_an_outage_and_exits_with_the_jobs_code(ctl, site, time, step):
    time.events = [step("one\n"), lambda: site.fail("GET", 502, LOST_ANSWER), step("two\n"), step("three", 3)]
    result = ctl("run --name train --follow -- python train.py")
    assert (result.status, result.out) == (3, "one\ntwo\nthree")
    assert ctl("logs train").out == result.out


def test_a_long_log_is_read_page_by_page_and_says_what_is_missing(ctl, step, monkeypatch):
    monkeypatch.setattr("apps.sessions.services.job_output.PAGE_LENGTH", 4)
    monkeypatch.setattr("apps.sessions.services.job_output.MAX_JOB_LOG_LENGTH", 10)
    ctl("run --name long -- true")
    step("dropped 0123456789")()
    result = ctl("logs long")
    assert (result.out, "no longer kept" in result.err) == ("0123456789", True)


def test_waiting_for_jobs_that_take_turns_gives_the_first_failure(ctl, world, alice, time, step):
    world.ask("pause", world.start(alice))
    ids = [ctl("run --in work --gpu 1 -- true").out.strip() for _ in range(3)]
    time.events = [step(exit_code=code) for code in (0, 2, 5)]
    result = ctl(f"wait {' '.join(ids)}")
    assert result.status == 2
    assert [line.split()[1:3] for line in result.out.splitlines()[1:]] == [
        ["succeeded", "0"],
        ["failed", "2"],
        ["failed", "5"],
    ]
    assert {job["id"] for job in ctl("jobs --in work --state failed --json").json} == set(ids[1:])
    assert "true" in ctl(f"show {ids[0]}").out


def test_json_gives_the_job_when_it_is_submitted_and_when_it_has_ended(ctl, time, step):
    time.events = [step("done\n", 0)]
    result = ctl("run --json --follow -- true")
    first, text, last = map(json.loads, result.out.splitlines())
    assert (result.status, first["id"], text, last["state"]) == (0, last["id"], {"text": "done\n"}, "succeeded")


def test_ctrl_c_detaches_and_only_cancel_cancels(ctl, time, step):
    def press_ctrl_c():
        raise KeyboardInterrupt

    time.events = [step(), press_ctrl_c]
    result = ctl("run --wait -- sleep 60")
    job = Job.objects.get()
    assert (result.status, job.state) == (Exit.INTERRUPTED, "running")
    assert f"gsharectl cancel {job.pk}" in result.err
    assert ctl(f"cancel {job.pk} --wait --json").json["state"] == "cancelled"
    assert ctl(f"wait {job.pk}").status == Exit.ENDED_OTHERWISE
