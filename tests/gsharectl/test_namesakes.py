import pytest

pytestmark = pytest.mark.embedded


def test_a_name_means_the_job_and_not_its_workspace_until_that_is_resumed(ctl, world):
    job = ctl("run --name train --json -- train").json
    world.settle()
    assert ctl("show train --json").json["id"] == job["id"]
    assert ctl(f"show {job['session']} --json").json["name"] == "train"

    ctl("cancel train --wait")
    assert ctl("show train --json").json["id"] == job["id"]

    ctl("resume train --wait")
    assert ctl("show train --json").json["id"] == job["session"]
