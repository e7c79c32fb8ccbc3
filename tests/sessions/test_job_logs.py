import re
from datetime import timedelta

import pytest

from apps.core.limits import MAX_LOG_BYTES
from apps.runtimes.jobs import GAP
from apps.sessions.models import Job
from apps.sessions.services import job_output

pytestmark = [pytest.mark.quick, pytest.mark.embedded]


@pytest.fixture
def job(world, alice):
    answer = world.api(alice).post("/api/v1/jobs", {"command": "python train.py", "requeue": True})
    world.settle()
    return Job.objects.get(pk=answer.data["id"])


def prints(world, job, text):
    world.lab.pod_of(job.session).output += text
    world.run_task("collect_outputs")


def frames(steps):
    return "".join(f"\r{step}/2000 |{'#' * 90}|" for step in steps)


@pytest.mark.parametrize("frames_in_a_copy", [20, 2000])
def test_a_progress_bar_is_one_line_on_the_page_and_colours_are_drawn(world, alice, job, frames_in_a_copy):
    prints(world, job, "\x1b[32m<i>Loaded</i>\x1b[0m\n")
    for first in range(1, 2001, frames_in_a_copy):
        job_output.append(job.pk, frames(range(first, first + frames_in_a_copy)))

    page = world.signed_in(alice).get(job.get_absolute_url()).text

    assert f'<pre><span class="green">&lt;i&gt;Loaded&lt;/i&gt;</span>\n2000/2000 |{"#" * 90}|</pre>' in page
    assert "End of the log" not in page


def test_a_bars_old_frames_are_not_stored(world, job):
    prints(world, job, f"Loaded\n{frames(range(1, 2001))}")

    assert job_output.read_all(job) == f"Loaded\n{frames([1999, 2000])}"


def test_a_long_log_is_shown_from_the_start_of_a_line(world, job):
    prints(world, job, "\x1b[31mfailed\x1b[0m\n" * MAX_LOG_BYTES + "last\n")

    text, is_cut = job_output.read_for_page(job, MAX_LOG_BYTES)

    assert (text[:11], text[-5:], is_cut) == ("\x1b[31mfailed", "last\n", True)


def test_lines_that_a_dead_node_hands_in_late_stay_with_their_attempt(world, job, monkeypatch):
    prints(world, job, "epoch 1\n")
    world.lab.unplug("node1")
    world.lab.pod_of(job.session).output += "epoch 2"
    with monkeypatch.context() as patch:
        patch.setattr(job_output, "collect", lambda _: None)  # The fake would serve a dead node's log.
        world.advance(minutes=5, step=timedelta(seconds=30))
    world.lab.plug_in("node1")
    world.advance(minutes=1, step=timedelta(seconds=15))
    prints(world, job, "again\n")

    heading = "[gShare: Its node, node1, stopped answering. Attempt 2 follows.]"
    assert job_output.read_all(job) == f"epoch 1\n{GAP}epoch 2\n{heading}\nagain\n"


def test_a_pod_that_vanishes_leaves_a_mark_and_one_that_ends_does_not(world, job):
    prints(world, job, "epoch 1\n")
    world.lab.lose_pod(job.session)
    world.advance(seconds=15)
    prints(world, job, "done\n")
    world.lab.finish(job.session)
    world.advance(seconds=15)

    heading = "[gShare: It was deleted or evicted by something other than gShare. Attempt 2 follows.]"
    assert job_output.read_all(job) == f"epoch 1\n{GAP}{heading}\ndone\n"


def test_a_bar_that_is_followed_for_long_pushes_no_line_out(job, monkeypatch):
    monkeypatch.setattr(job_output, "PAGE_LENGTH", 5_000)
    monkeypatch.setattr(job_output, "MAX_JOB_LOG_LENGTH", 30_000)
    for epoch in range(3):
        job_output.append(job.pk, f"\nepoch {epoch}\n")
        for step in range(0, 400, 4):
            job_output.append(job.pk, frames(range(step, step + 4)))

    def read_from(offset):
        pages = [job_output.read(job, offset)]
        while pages[-1].next_offset < job.output_length:
            pages.append(job_output.read(job, pages[-1].next_offset))
            assert pages[-1].offset == pages[-2].next_offset
        return "".join(page.text for page in pages)

    whole = read_from(0)
    assert (whole, job.output_length > 120_000) == (job_output.read_all(job), True)
    assert re.findall(r"epoch \d|399/2000", whole) == [
        each for epoch in range(3) for each in (f"epoch {epoch}", "399/2000")
    ]
    assert "epoch 1" in read_from(41_000)  # Just before it, in frames that are gone.
    assert job_output.read_for_page(job, 4_000)[1] is False
