"""What the command line says, and what it does with several targets."""

import subprocess
import sys

import pytest

from apps.sessions.models import Job, Session
from gsharectl import output
from gsharectl.errors import Exit
from tests.support.fake_cluster import A100
from tests.support.server import CHECKOUT
from tests.support.world import state

pytestmark = pytest.mark.embedded


@pytest.fixture
def paused(world, alice):
    return world.ask("pause", world.start(alice))


def test_a_named_job_is_starting_or_ending_and_never_queued_as_well(ctl, world):
    job_id = ctl("run --name short -- true").out.strip()
    assert ctl("wait short --timeout 1").err.startswith("short is starting on node1.\n")
    # As when its command is over before it was ever seen to run.
    Job.objects.filter(pk=job_id).update(state="queued")
    Session.objects.filter(job=job_id).update(state="pausing", reason="Its job ended.")
    world.settle = lambda: None
    assert ctl("wait short --timeout 1").err.startswith("short is ending. Its job ended.\n")


def test_a_pause_names_the_jobs_that_it_cancels(ctl, paused):
    ctl("run --in work --name train -- true")
    unnamed = ctl("run --in work -- true").out.strip()
    result = ctl("pause work --wait")
    assert f"This cancels the 2 jobs of work: train, {unnamed}." in result.err
    assert (result.out, ctl("pause work").err) == ("work is paused by its owner.\n", "")


def test_several_jobs_are_cancelled_and_none_starts_meanwhile(ctl, paused):
    for name in "abc":
        ctl(f"run --in work --name {name} -- true")
    mistyped = ctl("cancel a b d")
    assert (mistyped.status, Job.objects.unfinished().count()) == (Exit.NOT_FOUND, 3)
    assert "Choose from: 'c', 'b', 'a'." in mistyped.err
    assert ctl("cancel a b c b --wait").out.splitlines() == [f"{name} was cancelled by its owner." for name in "abc"]
    assert not paused.runs.filter(job__name__in=["b", "c"]).exists()


def test_an_unknown_job_to_wait_for_or_volume_is_not_found_before_a_folder_is_sent(ctl, site, home):
    ctl("run --name train -- true")
    site.requests.clear()
    mistyped = ctl(f"run --workdir {home} --after trian -- true")
    assert (mistyped.status, "Choose from: 'train'." in mistyped.err) == (Exit.NOT_FOUND, True)
    assert ctl(f"run --workdir {home} --volume vol_{'0' * 26} -- true").status == Exit.NOT_FOUND
    assert "POST" not in str(site.requests)


def test_several_sessions_are_terminated_though_one_is_refused_and_one_is_restored(ctl, site, world, alice):
    sessions = [world.start(alice, name=name) for name in "abc"]
    site.canned[f"/sessions/{sessions[0].pk}/terminate"] = (409, b'{"error": {"code": "refused", "message": "No."}}')
    result = ctl("terminate a b c --wait")
    assert (result.status, result.err.splitlines()[-1]) == (Exit.REFUSED, "gsharectl: a: No.")
    assert list(map(state, sessions)) == ["running", "terminated", "terminated"]
    world.start(alice, name="b")
    assert ctl("restore b --json").json["id"] == sessions[1].pk


def test_a_job_shows_its_size_and_image(ctl):
    job_id = ctl("run --gpu 1/4 -- python 'a b.py'").out.strip()
    facts = dict(line.split("  ", 1) for line in ctl(f"show {job_id}").out.splitlines())
    assert [facts[name].strip() for name in ("GPU", "Image", "Command")] == [
        f"0.25 × {A100}",
        "JupyterLab",
        "python 'a b.py'",
    ]
    assert facts.keys() >= {"CPUs", "Memory"}


def test_capacity_and_presets_say_what_can_be_asked_for(ctl, world, alice):
    world.start(alice, share="0.25")
    assert ctl("capacity").out.splitlines()[1].removeprefix(A100).split() == ["40", "GiB", "4.00", "2", "1", "1"]
    assert ctl("presets").out.splitlines()[1].startswith("Small ")
    assert "Choose from: “lab”" in ctl("start x --cluster lba").err


@pytest.mark.parametrize(("typed", "sent"), [("{}/project", "~/project"), ("{}", "~"), ("{}2/project", "{}2/project")])
def test_a_tilde_that_this_computers_shell_expanded_means_the_sessions_home(ctl, home, typed, sent):
    assert ctl(f"run --json --cwd {typed.format(home)} -- true").json["directory"] == sent.format(home)


def test_a_progress_bar_can_redraw_itself_but_not_the_screen(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    output.log(type("Args", (), {"json": False}), "a\b\x1b[A\x1b[2Kb\x1b[99A\x1b[H")
    assert capsys.readouterr().out == "a\b\x1b[A\x1b[2Kb"


def test_bash_completes_commands_flags_and_names(ctl, world, alice, tmp_path):
    world.create(alice, name="my thesis")
    world.ask("terminate", world.create(alice, name="my draft"))
    script = f"""
        gsharectl() {{ {sys.executable} -m gsharectl "$@"; }}
        eval "$(gsharectl completion bash)"
        for COMP_LINE in "$@"; do
            COMP_POINT=${{#COMP_LINE}} COMP_TYPE=9
            $(complete -p gsharectl | sed 's/.*-F //; s/ .*//') gsharectl
            echo "${{COMPREPLY[*]}}"
        done
    """
    lines = ["gsharectl vol", "gsharectl start x --pres", "gsharectl pause my", "gsharectl restore my"]
    done = subprocess.run(["bash", "-c", script, "bash", *lines], cwd=CHECKOUT, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["volumes ", "--preset ", "my\\ thesis ", "my\\ draft "], done.stderr
