from datetime import timedelta

import pytest
from django.utils import timezone

from apps.accounts.services import issue_token
from apps.sessions.models import Job, SessionShare, Visit
from apps.sessions.services import origins, sharing, visits
from gsharectl import Client
from gsharectl.client import lookup
from gsharectl.errors import Exit

pytestmark = pytest.mark.embedded


@pytest.fixture
def bob(world):
    return world.person("bob")


def left():
    return {(row.port, row.user and row.user.email) for row in SessionShare.objects.all()}


def test_a_port_is_shared_listed_and_unshared(ctl, world, alice, bob):
    session = world.start(alice)
    assert origins.url_of(session, 7860) in ctl("share work --port 7860 --with bob@example.org --for 3d").out
    assert SessionShare.objects.get().expires_at == timezone.now() + timedelta(days=3)
    [group] = ctl("share work --port 7860 --group --until 2030-03-12T18:00Z --json").json
    assert group["expires_at"] == "2030-03-12T18:00:00Z"
    ctl("share work --port 6006 --with bob@example.org")
    assert len(ctl("shares --json").json) == len(ctl("shares work --json").json) == 3

    assert ctl("unshare work --with bob@example.org --with bbo@example.org").status == Exit.NOT_FOUND
    result = ctl("unshare work --port 7860 --with Bob@example.org")
    assert left() == {(7860, None), (6006, bob.email)}
    assert "still shared" in result.err
    assert "port 7860 with its group" in result.err
    ctl(f"unshare {group['id']}")
    assert left() == {(6006, bob.email)}
    assert (ctl("unshare work").out, left()) == ("Stopped sharing port 6006 with bob@example.org.\n", set())


def test_a_whole_session_is_shared_only_after_a_warning_and_a_yes(ctl, world, alice, bob):
    world.start(alice)
    unasked = ctl("share work --group", stdin="y\n")
    assert (unasked.status, left()) == (Exit.USAGE, set())
    agreed = ctl("share work --group --yes")
    assert (agreed.status, left()) == (0, {(0, None)})
    assert all("your files and variables" in result.err for result in (unasked, agreed))


@pytest.mark.parametrize("options", ["", "--group --for 8", "--group --for 31d", "--group --until soon"])
def test_a_slip_shares_nothing(ctl, world, alice, options):
    world.start(alice)
    assert (ctl(f"share work --port 1 {options}").status, left()) == (Exit.USAGE, set())


def test_what_is_shared_with_me_opens_by_name_or_id(ctl, world, alice, bob):
    session = world.start(bob, name="Demo")
    sharing.share(session, port=7860, emails=[alice.email], actor=bob)
    address = origins.url_of(session, 7860)

    assert address in ctl("shares").out
    for target in ("Demo", session.pk):
        assert ctl(f"open {target} --print").out.startswith(f"{address}.gshare/enter?")
        assert ctl(f"address {target}").out == f"{address}\n"
    assert ctl("address Demo").err == "Demo is a session of bob@example.org.\n"
    assert lookup.host(Client().api, "demo") == f"/sessions/{session.pk}"
    assert ctl("open Demo --app jupyterlab").status == Exit.REFUSED
    assert {ctl(f"{verb} Demo").status for verb in ("show", "pause", "logs", "visits", "unshare")} == {Exit.NOT_FOUND}


@pytest.mark.parametrize("verb", ["pause", "terminate"])
def test_a_colleague_cannot_take_over_the_name_of_my_session(ctl, world, alice, bob, verb):
    own = world.ask(verb, world.start(alice, name="Thesis"))
    for name in ("Thesis", "thesis"):
        sharing.share(world.start(bob, name=name), port=0, emails=[alice.email], actor=bob)
    assert lookup.host(Client().api, "thesis") == f"/sessions/{own.pk}"
    assert ctl("open Thesis --json").error["code"] == "wrong_state"


def test_visits_lists_who_came(ctl, world, alice, bob):
    session = world.start(alice)
    [share] = sharing.share(session, port=8000, emails=[bob.email], actor=alice)
    token = issue_token(bob, name="script", actor=bob)[1]
    visits.admit_program(None, token, origins.url_of(session, 8000).split("/")[2], "/")
    assert ctl("visits work --now").out.splitlines()[1].split()[:3] == [bob.email, "8000", "program"]
    sharing.unshare(share, actor=alice)
    assert (len(ctl("visits work --json").json), ctl("visits work --now --json").json) == (1, [])


def test_a_running_job_is_reached_by_its_name_or_id(ctl, world, alice, monkeypatch):
    world.ask("pause", world.start(alice))
    for _ in range(2):
        ctl("run --in work --name train -- python train.py")
    world.settle()
    running, commands = Job.objects.get(state="running"), []
    monkeypatch.setattr("os.execvp", lambda _, command: commands.append(command))

    for target in ("train", running.pk):
        assert ctl(f"open {target} --port 6006 --print").out.startswith(origins.url_of(running.session, 6006))
        ctl(f"ssh {target}")
        assert commands.pop()[-1] == f"{running.pk.lower()}.gshare"
        assert lookup.host(Client().api, target.lower()) == f"/jobs/{running.pk}"
    assert {visit.run.job for visit in Visit.objects.all()} == {running}
    assert "Give --port" in ctl("open train").err
