"""From a laptop: send a folder, sweep, report and fetch the results, with the manual's commands as they are typed."""

import json
import shlex
import sys

import pytest

from tests.end_to_end import thesis
from tests.support.researcher import Researcher
from tests.support.waiting import wait_for

pytestmark = [
    pytest.mark.embedded,
    pytest.mark.parametrize("jobs", [2, pytest.param(12, marks=pytest.mark.soak)]),
]

SETUP = "--workdir . --setup 'pip install -r requirements.txt'"


class Laptop:
    def __init__(self, person):
        self.person, self.api, self.folder = person, person.api, person.home / "thesis"
        thesis.write(self.folder)

    def type(self, line):
        program = f'gsharectl() {{ {shlex.quote(sys.executable)} -m gsharectl "$@"; }}'
        return self.person.run("sh", "-c", f"{program}; cd thesis && {line}").stdout.strip()


def sweep_report_and_fetch(laptop, jobs):
    """Return the sweep."""
    # By a job, which runs beside the setup and spares the start of JupyterLab.
    laptop.type("""gsharectl run --name thesis -- sh -c 'printf %s "$0" >report.py' "$(cat report.py)" """)

    job = laptop.type(f"gsharectl run {SETUP} --gpu 1/4 --array 1-{jobs}%4 --env DATA=small -- python train.py")
    (laptop.folder / "train.py").write_text("raise SystemExit('an edit that came too late')")
    report = laptop.type(f"gsharectl run --after {job} --in thesis -- python report.py")
    laptop.type(f"gsharectl wait {job} {report} || {{ gsharectl logs {report}; gsharectl show {job}; false; }} >&2")
    laptop.type("gsharectl cp -r thesis:results .")

    results = json.loads((laptop.folder / "results/all.json").read_text())
    assert results.keys() == {str(index) for index in range(1, jobs + 1)}
    assert min(result["accuracy"] for result in results.values()) > 0.9
    assert {result["saw"] for result in results.values()} == {
        ".gitignore checkpoints report.py requirements.txt train.py wheels"
    }
    assert len({result["library"] for result in results.values()}) == 1  # One setup made it.
    laptop.type(f"gsharectl cp -r {job}: outputs")
    models = {path.read_text() for path in laptop.folder.glob("outputs/*/checkpoints/model.json")}
    assert len(models) == jobs
    assert [session["name"] for session in laptop.api.results("/sessions")] == ["thesis"]
    return laptop.api.get(f"/sweeps/{job}")


def assert_table_has_the_results(laptop, sweep):
    def reported():
        return {str(row["index"]): row["results"] for row in laptop.api.get(f"/sweeps/{sweep['id']}/table")["rows"]}

    results = json.loads((laptop.folder / "results/all.json").read_text())
    accuracies = {index: result["accuracy"] for index, result in results.items()}
    wait_for(lambda: all(reported().values()), timeout=120, what=reported)
    assert {index: result["accuracy"] for index, result in reported().items()} == accuracies


def run_again_after_an_edit(laptop, sweep, flags):
    (laptop.folder / "train.py").write_text("import os; os.system('tinyfit >version')")

    job = laptop.type(f"gsharectl run {SETUP} {flags} --wait -- python train.py")

    laptop.type(f"gsharectl cp {job}:version .")
    assert (laptop.folder / "version").read_text() == "tinyfit 1.0\n"
    assert laptop.api.get(f"/jobs/{job}")["setup_job"] == sweep["setup_job"]


def assert_sound(server):
    server.manage("check_ledger")
    assert "Traceback" not in server.output()


def test_an_experiment_on_the_local_runtime(server, tmp_path, jobs):
    api = server.start(demo=True).api("user1@example.org")
    laptop = Laptop(Researcher.signed_in(tmp_path / "laptop", server, api))

    sweep = sweep_report_and_fetch(laptop, jobs)
    assert_table_has_the_results(laptop, sweep)
    run_again_after_an_edit(laptop, sweep, "--in thesis")

    assert_sound(server)


@pytest.mark.cluster
def test_an_experiment_on_a_cluster_whose_storage_stays_on_its_nodes(server, admin, arrive, jobs):
    admin.patch(f"/presets/{admin.results('/presets')[0]['id']}", {"cpus": "0.1", "memory_mib": 512})
    laptop = Laptop(arrive("ada"))

    sweep = sweep_report_and_fetch(laptop, jobs)
    assert_table_has_the_results(laptop, sweep)
    # The lab's two nodes have a model each. So this job needs the setup copied to it, and its outputs taken home.
    [home] = laptop.api.get(f"/volumes/{sweep['outputs']['volume']}")["nodes"]
    run_again_after_an_edit(laptop, sweep, f"--gpu 1/4 --model {'H100' if home == 'node1' else 'A100'}")

    assert_sound(server)
