import pytest

from apps.sessions.models import Job, Run

pytestmark = pytest.mark.embedded


def test_a_session_stays_spot_work_until_it_is_told_otherwise(ctl):
    assert ctl("start thesis --spot --wait --json").json["spot"] is True
    for flag, is_spot in (("", True), ("--no-spot", False)):
        ctl("pause thesis --wait")
        assert ctl(f"resume thesis {flag} --wait --json").json["spot"] is is_spot
        assert ("Spot" in ctl("show thesis").out) is is_spot


def test_each_job_of_a_spot_sweep_is_spot_work_and_begins_again_after_it_yields(ctl, world, tmp_path):
    (path := tmp_path / "job.yaml").write_text("command: train\ngpu: 1\nspot: true\narray: 1-2\n")
    assert ctl(f"run --file {path}").status == 0
    world.settle()

    firm = world.start(world.person("bob"), count=1)
    world.ask("pause", firm)

    assert sorted(Job.objects.values_list("state", "spot", "attempt")) == [("running", True, 1), ("running", True, 2)]
    assert {run.price.hourly_micros for run in Run.objects.exclude(job=None)} == {1_200_000}
    world.assert_sound()
