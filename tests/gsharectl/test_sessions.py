import json

import pytest

from apps.accounts.models import User
from apps.catalog.models import Offering
from apps.sessions.long_poll import waiters
from apps.sessions.models import Session
from gsharectl.errors import Exit
from tests.support.fake_cluster import A100, node
from tests.support.world import state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def test_a_session_is_started_paused_resized_and_ended_by_name(ctl):
    assert ctl("start thesis --gpu 1/4 --wait").out.startswith("thesis is running.")
    assert f"0.25 × {A100}" in ctl("list").out
    assert ctl("pause thesis --wait --json").json["state"] == "paused"
    resumed = ctl("resume thesis --gpu 2 --wait --json").json
    assert (resumed["state"], resumed["gpu"]["count"]) == ("running", 2)
    assert "8.00" in ctl("show thesis").out
    ctl("pause thesis --wait")
    assert ctl("resume thesis --gpu 0 --json").json["gpu"] is None
    assert ctl("terminate thesis --wait --json").json["state"] == "terminated"
    assert (len(ctl("list --json").json), len(ctl("list --all --json").json)) == (0, 1)


def test_any_model_will_do_unless_one_is_named(ctl, world):
    world.set_nodes(node("node1", cards=2), node("node2", cards=1, model="NVIDIA A10"))
    Offering.objects.update(enabled=True)
    assert len(ctl("start any --gpu 1/3 --json").json["offerings"]) == 2
    named = ctl("start named --gpu 0.25 --model a10 --json").json
    assert (len(named["offerings"]), named["gpu"]["gpu_model"]) == (1, "NVIDIA A10")
    ctl("pause named --wait")
    assert ctl("resume named --gpu 1/2 --json").json["offerings"] == named["offerings"]
    ctl("pause named --wait")
    moved = ctl("resume named --model a100 --json").json["gpu"]
    assert (moved["gpu_model"], moved["share"]) == (A100, 0.5)
    assert A100 in ctl("start typo --gpu 1 --model h100").err


def test_a_workspace_is_described_by_names(ctl, world):
    session = ctl("start x --group Vision --cluster lab --preset Small --image JupyterLab --disk 7 --json").json
    assert (session["group"], session["workspace_gib"]) == (world.group.pk, 7)
    assert ctl("start y --volume missing").status == Exit.NOT_FOUND


def test_a_name_means_the_live_session_and_is_never_guessed(ctl, world, alice):
    world.ask("terminate", world.start(alice))
    live = world.start(alice)
    assert ctl("show work --json").json["id"] == live.pk
    twin = world.start(alice)
    result = ctl("terminate work --json")
    assert (result.status, set(result.error["details"]["ids"])) == (Exit.NOT_FOUND, {live.pk, twin.pk})
    assert ctl(f"show {twin.pk.lower()} --json").json["id"] == twin.pk


def test_an_admins_name_does_not_reach_someone_elses_session(ctl, world, alice):
    User.objects.filter(pk=alice.pk).update(is_super_admin=True)
    theirs = world.start(world.person("bob"))
    assert (ctl("terminate work").status, state(theirs)) == (Exit.NOT_FOUND, "running")


def test_each_kind_of_refusal_has_its_own_status(ctl, world):
    assert ctl("start x --gpu 4").status == Exit.REFUSED
    invalid = ctl("start x --preset Huge")
    assert (invalid.status, "preset" in invalid.err) == (Exit.USAGE, True)
    Offering.objects.update(hourly_rate_micros=10**9)
    poor = ctl("start x --gpu 1 --json")
    assert (poor.status, poor.error["code"]) == (Exit.NO_CREDIT, "insufficient_credit")


def test_a_wait_takes_one_request_if_the_server_holds_its_answer(ctl, site, world, time, monkeypatch):
    monkeypatch.setattr(waiters, "wait", lambda *_: world.settle())
    session = ctl("start x --wait --json").json
    assert [path for _, path, _ in site.requests if session["id"] in path] == [
        f"/api/v1/sessions/{session['id']}?wait=3"
    ]
    assert (session["state"], time.now) == ("running", 0)


def test_a_wait_outlasts_an_outage(ctl, site, time):
    time.events = [lambda: site.fail("GET", *[502] * 20)]
    assert ctl("start x --wait --json").json["state"] == "running"


def test_a_wait_that_runs_out_leaves_the_session_queued(ctl, world):
    world.start(world.person("bob"), count=2)
    assert ctl("start x --gpu 1 --timeout 1").status == Exit.TIMED_OUT
    assert Session.objects.get(name="x").state == "queued"


def test_a_wait_ends_when_the_session_will_not_start(ctl, world, time):
    world.start(world.person("bob"), count=2)
    time.events = [lambda: world.ask("terminate", Session.objects.get(name="x"))]
    assert ctl("start x --gpu 1 --wait").status == Exit.ENDED_OTHERWISE


def test_open_hands_the_link_to_the_browser_or_prints_it(ctl, site, world, alice, monkeypatch):
    session, opened = world.start(alice), []
    site.canned[f"/sessions/{session.pk}/connect"] = b'{"url": "http://127.0.0.1/secret"}'
    monkeypatch.setattr("webbrowser.open", lambda url: opened.append(url) or True)
    assert (ctl("open work").out, opened) == ("", ["http://127.0.0.1/secret"])
    assert ctl("open work --port 6006 --path /x --print").out == "http://127.0.0.1/secret\n"
    assert (json.loads(site.requests[-1][2]), len(opened)) == ({"port": 6006, "path": "/x"}, 1)


def test_following_a_sessions_log_prints_each_line_once(ctl, site, world, alice, time):
    session = world.start(alice)

    def tail(text):
        return lambda: site.canned.update({f"/sessions/{session.pk}/logs": json.dumps({"text": text}).encode()})

    tail("a\nb\n")()
    time.events = [tail("a\nb\nb\n"), tail(""), tail("b\nb\nc\n"), tail("z\n"), lambda: world.ask("pause", session)]
    result = ctl("logs -f work")
    assert (result.status, result.out) == (0, "a\nb\nb\nc\nz\n")


def test_a_disk_is_shown_and_grown(ctl, world, alice):
    session = world.start(alice, workspace_gib=10)
    assert ctl("disk work").out.splitlines()[1].endswith("not yet")
    world.run_task("watch_disks")
    assert " ".join(ctl("disk work").out.split()[6:14]) == "workspace 10 GiB 1.0 GiB 9.0 GiB 10%"
    assert ctl("disk work --grow 20 --json").json["workspace_gib"] == 20
    assert Session.objects.get(pk=session.pk).workspace_gib == 20
