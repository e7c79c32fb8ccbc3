import json
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

from apps.sessions.models import Job, Sweep
from apps.storage.models import Volume
from gsharectl import Client, job_file
from gsharectl.errors import Exit
from gsharectl.parser import parse
from tests.gsharectl.site import LOST_ANSWER

pytestmark = pytest.mark.embedded

SAMPLE = Path(__file__).with_name("job.yaml")


@pytest.fixture
def finish(world):
    """End the running jobs, each with the exit code that its index has here, or else 0."""

    def finish(**codes):
        world.settle()
        for job in Job.objects.filter(state="running"):
            world.lab.pod_of(job.session).output = f"I am {job.array_index}\n"
            world.lab.finish(job.session, codes.get(f"index{job.array_index}", 0))
        world.advance(seconds=1)

    return finish


def test_a_sweep_is_submitted_once_watched_listed_as_one_row_and_retried(ctl, site, time, finish):
    site.fail("POST", LOST_ANSWER)
    time.events = [lambda: finish(index2=3), finish]

    result = ctl("run --name lr --gpu 1/4 --array 1-3%2 --env DATA=a=b --time 2h --wait -- python train.py")

    sweep = Sweep.objects.get()
    assert (result.status, result.out) == (Exit.ENDED_OTHERWISE, f"{sweep.pk}\n")
    assert result.err.endswith("lr failed: 2 succeeded, 1 failed. Index 2: The command exited with code 3.\n")
    assert [(job.variables, job.time_limit) for job in sweep.jobs.all()] == [({"DATA": "a=b"}, timedelta(hours=2))] * 3
    [_, row] = ctl("jobs").out.splitlines()
    assert row.startswith(f"{sweep.pk}  failed")
    assert row.endswith("lr  (2 succeeded, 1 failed)")
    assert [job["array_index"] for job in ctl("jobs --sweep lr --state failed --json").json] == [2]
    assert ctl("logs lr --index 2").out == ctl("logs 'lr[2]'").out == "I am 2\n"
    assert (ctl("logs lr").status, ctl("logs lr --index 9").status) == (Exit.USAGE, Exit.NOT_FOUND)

    time.events = [finish]
    assert ctl("retry lr --wait").status == 0
    assert "3 succeeded" in ctl("show lr").out


def test_one_cancel_takes_a_sweep_and_what_waits_for_it_shows_why(ctl, world):
    ctl("run --name lr --gpu 2 --grid lr=0.1,0.01 --grid 'layers=\"1,2\", 3' -- python train.py")
    ctl("run --name report --after lr -- python report.py")
    ctl("run --name next --gpu 1 -- true")
    world.settle()
    listed = ctl("jobs").out
    assert "report  (Waiting for the sweep “lr”)" in listed
    assert "next  (Number 4 of 4 in the queue)" in listed
    assert [line.split()[2:4] for line in ctl("results lr --sort lr").out.splitlines()] == [
        *(["lr", "layers"], ["0.01", "1,2"], ["0.01", "3"], ["0.1", "1,2"], ["0.1", "3"])
    ]

    assert ctl("cancel lr --wait").out == "lr was cancelled: 4 cancelled. Cancelled by its owner.\n"
    waited = ctl("wait report")
    assert (waited.status, waited.err.endswith("which was cancelled.\n")) == (Exit.ENDED_OTHERWISE, True)


def test_what_only_reads_takes_the_newest_sweep_of_a_name_and_what_changes_asks(ctl, finish, tmp_path):
    for value in ("old", "new"):
        newest = ctl(f"run --name lrs --grid lr={value} -- true").out.strip()
        finish()
    job = Job.objects.get(sweep=newest).pk

    for line in ("wait lrs", "results lrs", "show lrs", "logs lrs --index 1", "jobs --sweep lrs"):
        result = ctl(line)
        assert (result.status, result.out) == (0, ctl(line.replace("lrs", newest)).out)
        assert result.err.count(f"2 sweeps are called 'lrs'. This is the newest, {newest}") == 1
    assert job in ctl("show 'lrs[1]'").out
    Volume.objects.update(deleted_at=timezone.now())  # So that each gets no further than choosing the sweep.
    for line in ("ls lrs:", f"cp -r lrs: {tmp_path}", "cp -r lrs: elsewhere:"):
        assert f"This is the newest, {newest}" in ctl(line).err

    changes = ["cancel lrs", "retry lrs", "rm -r lrs:1", f"cp {SAMPLE} lrs:", "run --after lrs -- true"]
    ctl("run --name twin -- true")
    ctl("run --name twin -- true")
    for line in (*changes, "wait twin", "show twin"):
        result = ctl(line)
        assert (result.status, "More than one" in result.err) == (Exit.NOT_FOUND, True), line


def test_python_runs_a_grid_after_a_job(ctl, finish):
    client = Client()
    first = client.jobs.run(["true"])

    sweep = client.sweeps.run("python train.py", grid={"lr": [0.1, 1e-5], "net": "big"}, max_parallel=1, after=first)
    finish()

    jobs = client.sweeps.jobs(sweep)
    assert [(job["env"], job["state"], job["after"]) for job in jobs] == [
        ({"lr": "0.1", "net": "big"}, "running", [first["id"]]),
        ({"lr": "1e-05", "net": "big"}, "queued", [first["id"]]),
    ]


def test_a_file_says_what_the_flags_say_and_flags_override_it(ctl, site):
    def last_order():
        sweep = Sweep.objects.first()
        jobs = ctl(f"jobs --sweep {sweep.pk} --json").json
        return sweep.max_parallel, [(job["command"], job["env"], job["time_limit_seconds"]) for job in jobs]

    assert ctl(f"run --file {SAMPLE}").status == 0
    from_file = last_order()
    ctl(
        "run --gpu 1/4 --time 1:30:00 --env DATA=größe --env FAST=no --grid lr=0.10,1e-3 --max-parallel 2 "
        "-- 'python train.py --lr \"$lr\"\n'"
    )
    assert last_order() == from_file

    ctl("run --file - --time 5 --env FAST=yes --grid lr=7 -- true", stdin=SAMPLE.read_bytes())
    assert last_order() == (2, [(["true"], {"DATA": "größe", "FAST": "yes", "lr": "7"}, 300)])


def read(tmp_path, content):
    (path := tmp_path / "job.yaml").write_bytes(content)
    args = parse(["run"], [])
    job_file.fill_in(args, args.parser, str(path))
    return vars(args) | {"parser": None}


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    text = SAMPLE.read_text(encoding="utf-8")
    for saved in (text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16"), f"---\n{text}\n\n".encode()):
        assert read(tmp_path, saved) == read(tmp_path, text.encode())


def test_a_files_values_may_be_lists_and_its_flags_true_or_false(tmp_path):
    order = {"command": ["a", 1], "array": [1, "4-6%2"], "after_any": "x", "volumes": ["v"], "rm": True, "name": None}

    args = read(tmp_path, json.dumps(order).encode())

    fields = ("rest", "array", "after_any", "volumes", "rm", "name")
    assert [args[name] for name in fields] == [["a", "1"], "1,4-6%2", ["x"], ["v"], True, None]


def test_mistakes_in_a_file_or_in_flags_are_named_before_anything_is_sent(anonymous):
    files = {
        "command: a\ngpus: 1": "line 2: There is no field `gpus`. Did you mean `gpu`?",
        "gpu: 1\ngpu: 2": "line 2: `gpu` is given twice",
        "env:\n  A: 1\n  A: 2": "line 3: `A` is given twice",
        "gpu: lots": "line 1: In `gpu`",
        "rm: maybe": "`rm` is true or false",
        "name: [a]": "`name` takes one value",
        "env:\n\tA: 1": "The file has a tab",
        "gpu:\xa01\nrm: true": "The file has a no-break space",
        "gpu: 1\n---\ngpu: 2": "single document",
        "- gpu": "has no fields",
        "": "has no fields",
        "gpu: 1": "Put the command after",
        b"name: \xe9": "not UTF-8",
    }
    flags = {
        "--env DATA": "is not NAME=VALUE",
        "--env A=1 --env A=2": "names A twice",
        "--grid lr=0.1,,1": "no value empty",
        "--max-parallel 2": "goes with --array",
    }
    results = [(anonymous("run --file -", stdin=text), problem) for text, problem in files.items()]
    results += [(anonymous(f"run {line} -- true"), problem) for line, problem in flags.items()]
    for result, problem in results:
        assert (result.status, problem in result.err) == (Exit.USAGE, True), result.err
