"""Logs that a real kubelet makes hard to keep."""

import pytest

from apps.runtimes.jobs import GAP
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.soak]

SAVER = "trap 'sleep 0.3; echo saved; exit' TERM; echo training; while :; do sleep 0.1; done 2>/dev/null"


@pytest.mark.parametrize("flood", ["seq 120000", "yes $(seq -s, 2000) | head -c 9500000"])
def test_a_flood_of_output_keeps_its_end(arrive, flood):
    owner = arrive("owner")

    job = owner.json("run", "--wait", "--", "sh", "-c", f"{flood}; echo; echo the end; sleep 2")

    log = owner.ctl("logs", job["id"]).stdout
    assert (log[-8:], GAP in log or len(log) > 4_000_000) == ("the end\n", True)


def test_what_a_cancelled_job_prints_as_it_saves_is_kept(arrive):
    owner = arrive("owner")
    jobs = [owner.json("run", "--", "sh", "-c", SAVER)["id"] for _ in range(4)]

    for job in jobs:
        wait_for(lambda: owner.api.get(f"/jobs/{job}/logs")["text"], interval=0.5)  # noqa: B023
        owner.ctl("cancel", job, "--wait")

    assert [owner.ctl("logs", job).stdout for job in jobs] == ["training\nsaved\n"] * 4
