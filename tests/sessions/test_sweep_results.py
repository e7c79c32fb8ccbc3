import csv
import io
from types import SimpleNamespace

import pytest

from apps.sessions.models import Sweep
from apps.sessions.result_files import MAX_BYTES
from apps.sessions.services import job_results
from gsharectl.transfer.entries import Interrupted
from tests.sessions.projects.scene import Scene
from tests.support.world import fresh

pytestmark = [pytest.mark.quick, pytest.mark.embedded]


@pytest.fixture
def scene(world, alice):
    return Scene(world, alice)


def unreachable(folder):
    raise Interrupted("No answer.")


def table_of(scene, sweep, **query):
    return scene.api.get(f"/api/v1/sweeps/{sweep.pk}/table", query).json()


def test_the_table_has_what_each_job_reported_and_sorts_by_it(world, alice, scene):
    response = scene.api.post("/api/v1/sweeps", {"command": ["true"], "grid": {"lr": [1, "1e-3", 0.1, 10, "007"]}})
    scene.settle()
    sweep = Sweep.objects.get(pk=response.data["id"])
    written = ['{"loss": 10, "note": "=1+1"}', '{"loss": 9.5}', '{"loss": NaN}', " " * (MAX_BYTES + 1), None]
    for job, text in zip(scene.running(sweep), written, strict=True):
        scene.finish(job, exit_code=int(job.array_index == 3), writes=text and {"result.json": text})

    table = table_of(scene, sweep)
    assert (table["setting_names"], table["result_names"]) == (["lr"], ["loss", "note"])
    assert [row["results"].get("loss") for row in table["rows"]] == [10, 9.5, "NaN", None, None]
    assert [row["results_problem"][:26] for row in table["rows"]] == ["", "", "", "result.json is over 64 KiB", ""]

    orders = [{"sort": "loss"}, {"sort": "loss", "descending": "true"}, {"sort": "lr"}]
    indexes = [[row["index"] for row in table_of(scene, sweep, **order)["rows"]] for order in orders]
    assert indexes == [[2, 1, 3, 4, 5], [1, 2, 3, 4, 5], [2, 3, 1, 5, 4]]
    assert "It has: lr, loss, note" in str(table_of(scene, sweep, sort="los"))

    browser = world.signed_in(alice)
    page = browser.get(sweep.get_absolute_url(), {"sort": "loss"})
    assert page.context["rows"][0][2] == [("lr", "1e-3"), ("loss", "9.5"), ("note", "")]
    assert "Retry 1 failed" in page.text
    header, *rows = csv.reader(io.StringIO(browser.get(f"/sweeps/{sweep.pk}/table/").getvalue().decode("utf-8-sig")))
    assert header[:5] == ["index", "lr", "loss", "note", "state"]
    assert [row[1:4] for row in rows[:2]] == [["1", "10", "'=1+1"], ["0.001", "9.5", ""]]
    assert (rows[4][1], rows[4][header.index("cost")]) == ("'007", "0.000000")


def test_a_sweep_ends_with_its_results_in_and_a_retry_replaces_them(scene):
    sweep = scene.submit(files=None, array="1")
    [job] = scene.running(sweep)
    scene.finish(job, exit_code=1, writes={"result.json": "1"})
    assert (fresh(sweep).state, fresh(job).results) == ("failed", [["result", 1]])

    scene.api.post(f"/api/v1/sweeps/{sweep.pk}/retry")
    scene.settle()
    assert fresh(job).results == []
    scene.finish(job, writes={"result.json": "2"})

    assert (fresh(sweep).state, fresh(job).results) == ("succeeded", [["result", 2]])


def test_results_that_are_out_of_reach_hold_up_no_sweep_and_are_read_later(world, scene, monkeypatch):
    sweep = scene.submit(files=None, array="1")
    [job] = scene.running(sweep)

    with monkeypatch.context() as patch:
        patch.setattr(job_results, "file_servers", SimpleNamespace(files_of=unreachable))
        scene.finish(job, writes={"result.json": "1"})
    assert fresh(sweep).state == "succeeded"
    assert fresh(job).results_problem == "result.json has not been read yet. No answer."

    world.outage(minutes=1)
    scene.settle()
    assert (fresh(job).results, fresh(job).results_problem) == ([["result", 1]], "")
