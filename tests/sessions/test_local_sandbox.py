"""Who may use the server's own machine, what each is told, and what an admin can offer there."""

import os
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.urls import reverse

from apps.catalog.models import Image
from apps.core.errors import Refusal
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.operations.doctor import clusters as doctor
from apps.runtimes.local.run_folder import Launch, RunFolder
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.local.sandbox.plan import Plan
from apps.runtimes.local.sandbox.system import PROJECT
from apps.runtimes.protocol import Rejected
from apps.runtimes.relay import APP
from apps.runtimes.volumes import HostFolder
from apps.sessions.admission import quote
from apps.sessions.services import sharing
from apps.storage.services import registration
from tests.pages.reading import visit
from tests.support.fake_cluster import node
from tests.support.local_sandbox import MISSING, OFFLINE, WORKS, pretend
from tests.support.world import fresh, state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

NEW = "/sessions/new/"


@pytest.fixture
def machine(world, settings, monkeypatch):
    """The only cluster, with the default setting. Call it with what its sandbox can do."""
    settings.LOCAL_RUNTIME = "everyone"
    Cluster.objects.update(kind=Cluster.Kind.LOCAL)
    return lambda found: pretend(found, settings, monkeypatch)


def told_to_the_admin(world):
    """In the admin, and by doctor."""
    page = world.signed_in(world.admin).get(reverse("admin:fleet_cluster_changelist")).content.decode()
    return page, " ".join(check.message for check in doctor.probe(fresh(world.cluster)))


@pytest.mark.parametrize(
    ("setting", "found", "is_open"),
    [
        ("everyone", WORKS, True),
        ("everyone", OFFLINE, True),
        ("everyone", MISSING, False),
        ("everyone-unsandboxed", MISSING, True),
        ("admins", WORKS, False),
    ],
)
def test_members_need_a_sandbox_or_a_setting_that_says_otherwise(
    world, alice, machine, settings, setting, found, is_open
):
    machine(found)
    settings.LOCAL_RUNTIME = setting

    assert (quote(world.draft(alice)).outlook == "starts_now") == is_open
    assert quote(world.draft(world.admin)).outlook == "starts_now"


@pytest.mark.parametrize("found", [MISSING, OFFLINE])
def test_everyone_gets_the_reason_and_only_the_admin_the_fix(world, alice, machine, found):
    machine(found)
    problem = found.no_sandbox or found.no_way_out

    members_page = visit(world.signed_in(alice), NEW)

    assert (problem.reason in members_page, problem.fix in members_page) == (True, False)
    for text in (visit(world.signed_in(world.admin), NEW), *told_to_the_admin(world)):
        assert (problem.reason in text, problem.fix in text) == (True, True)


def test_a_members_program_gets_the_reason_too(world, alice, machine):
    machine(MISSING)

    answer = world.api(alice).post("/api/v1/sessions", {"name": "work"}, format="json")

    assert (answer.status_code // 100, MISSING.no_sandbox.reason in answer.content.decode()) == (4, True)


def test_the_admin_is_warned_of_unsandboxed_members_and_of_running_as_root(world, machine, settings, monkeypatch):
    machine(WORKS)
    assert not any("Sandbox:" in text for text in told_to_the_admin(world))
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert all("runs as root" in text for text in told_to_the_admin(world))
    settings.LOCAL_SANDBOX, settings.LOCAL_RUNTIME = False, "everyone-unsandboxed"
    assert all("Sessions have no sandbox" in text for text in told_to_the_admin(world))


def test_run_as_root_it_keeps_members_out_and_says_why(world, alice, machine, monkeypatch):
    machine(WORKS)
    monkeypatch.setattr(os, "geteuid", lambda: 0)

    assert quote(world.draft(alice)).outlook == "refused"
    assert "gShare runs as root" in visit(world.signed_in(alice), NEW)
    assert quote(world.draft(world.admin)).outlook == "starts_now"


def test_a_run_that_was_placed_before_the_sandbox_was_lost_does_not_start(world, alice, machine):
    machine(WORKS)
    session = world.create(alice)
    assert state(session) == "starting"
    machine(MISSING)

    world.settle()

    assert (state(session), MISSING.no_sandbox.reason in fresh(session).reason) == ("failed", True)
    assert not session.runs.exclude(seen_at=None).exists()


@pytest.fixture
def environment(tmp_path):
    for name in ("bin/python", "lib/python3.12/site-packages/ipykernel_launcher.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch(mode=0o755)
    return tmp_path


def test_an_environment_of_the_machines_runs_only_there(world, environment):
    here, _ = world.add_cluster("here", node("localhost"), kind="local")
    answer = world.api(world.admin).post(
        "/api/v1/images", {"name": "Torch", "reference": str(environment)}, format="json"
    )
    image = Image.objects.get(pk=answer.json()["id"])

    assert world.start(world.admin, image=image).cluster == here
    with pytest.raises(Refusal, match="only on gShare's own machine"):
        world.create(world.admin, image=image, cluster=world.cluster)


def test_only_an_admin_can_offer_an_environment_and_only_one_that_works(alice, environment, settings):
    def refusal(reference, **fields):
        with pytest.raises(ValidationError) as error:
            Image(name="Torch", reference=str(reference), **fields).full_clean()
        return error.value.messages[0]

    assert "Give an image reference" in refusal(environment, owner=alice)
    assert "no bin/python" in refusal(environment / "lib")
    assert "gShare's own files" in refusal(settings.DATA_DIR / "local/workspaces/ses_1/venv")
    next(environment.rglob("ipykernel_launcher.py")).unlink()
    assert "pip install" in refusal(environment)


def test_a_folder_is_registered_once_however_it_is_spelled(world, tmp_path, monkeypatch):
    here, _ = world.add_cluster("here", node("localhost"), kind="local")
    (tmp_path / "data").mkdir()
    monkeypatch.setattr(runtimes, "runtime_for", lambda _: LocalRuntime(tmp_path / "local"))

    def register(name, **source):
        return registration.register(registration.examine(name=name, cluster=here, **source), actor=world.admin)

    assert register("Data", host_folder=f"{tmp_path}//data/").source == HostFolder(f"{tmp_path}/data")
    with pytest.raises(Refusal, match="already registered"):
        register("Again", host_folder=f"{tmp_path}/./data")
    with pytest.raises(ValidationError, match="whole path"):
        register("Relative", host_folder="data")
    with pytest.raises(ValidationError, match="Give either"):
        register("Both", host_folder=f"{tmp_path}/data", nfs_export="nfs.example.org:/data")


def test_folders_that_would_undo_the_sandbox_are_refused_or_read_only(tmp_path, monkeypatch):
    for name in ("srv/data/local", "users/gshare/.ssh", "users/gshare/datasets", "tools/bin"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "srv")
    monkeypatch.setenv("HOME", str(tmp_path / "users/gshare"))
    monkeypatch.setenv("PATH", str(tmp_path / "tools/bin"), prepend=":")
    runtime = LocalRuntime(tmp_path / "srv/data/local", private=[tmp_path / "srv/data"])
    refused = {
        "/": "belongs to the system",
        "/proc/1": "belongs to the system",
        "/etc/ssh": "belongs to the system",
        tmp_path / "srv": "gShare's own files",
        tmp_path / "srv/data/local": "gShare's own files",
        tmp_path / "link": "through a link",
        tmp_path / "users": "home folder",
        tmp_path / "users/gshare/datasets/..": "whole path",
        tmp_path / "missing": "No such file",
        PROJECT: "gShare's own files",
    }

    for path, reason in refused.items():
        with pytest.raises(Rejected, match=reason):
            runtime.examine_source(HostFolder(str(path)))
    offered = [tmp_path / "users/gshare/datasets", tmp_path / "users/gshare/.ssh", PROJECT / "apps", "/usr/share"]
    assert [runtime.examine_source(HostFolder(str(path))).can_be_written for path in offered] == [
        True,
        False,
        False,
        False,
    ]
    assert not runtime.examine_source(HostFolder(str(tmp_path / "tools"))).can_be_written


@pytest.mark.parametrize("kept_there", ["snapshots", "local/workspaces", "local/volumes"])
def test_a_disk_that_also_holds_peoples_files_cannot_be_offered(settings, tmp_path, kept_there):
    for name in ("data/local", "disk/gshare", "disk/datasets"):
        (tmp_path / name).mkdir(parents=True)
    settings.DATA_DIR = tmp_path / "data"
    if kept_there == "snapshots":
        settings.SNAPSHOT_DIR = str(tmp_path / "disk/gshare")
    else:
        (settings.DATA_DIR / kept_there).symlink_to(tmp_path / "disk/gshare")
    runtime = runtimes.runtime_for(Cluster(kind=Cluster.Kind.LOCAL))

    with pytest.raises(Rejected, match="gShare's own files"):
        runtime.examine_source(HostFolder(str(tmp_path / "disk")))
    assert runtime.examine_source(HostFolder(str(tmp_path / "disk/datasets"))).can_be_written


@pytest.fixture
def started(world, machine, settings, tmp_path):
    """Starts a session, with the files that the local runtime keeps of its run."""

    def start(owner, *, is_sandboxed):
        settings.DATA_DIR = tmp_path
        session = world.start(owner)
        (tmp_path / "local/runs").mkdir(parents=True, exist_ok=True)
        (run := RunFolder(tmp_path / "local/runs" / session.runs.get().pk)).create(Launch("/workspace", 1))
        if is_sandboxed:
            Plan([]).write(run)
        return session

    machine(WORKS)
    return start


@pytest.mark.parametrize(("is_sandboxed", "expected"), [(True, "running"), (False, "paused")])
def test_a_run_in_a_sandbox_outlives_a_restart_whose_trial_fails(
    world, alice, machine, started, is_sandboxed, expected
):
    session = started(alice, is_sandboxed=is_sandboxed)
    machine(MISSING)

    world.advance(seconds=75, step=timedelta(seconds=15))

    assert state(session) == expected


@pytest.mark.parametrize(("is_sandboxed", "status"), [(True, 200), (False, 403)])
def test_a_member_gets_no_shell_in_a_run_from_before_the_sandbox_worked(world, alice, started, is_sandboxed, status):
    world.admin.memberships.create(group=alice.working_groups().get(), role="member")
    session = started(world.admin, is_sandboxed=is_sandboxed)
    sharing.share(session, port=APP, emails=[alice.email], actor=world.admin)

    answers = [world.api(each).post(f"/api/v1/sessions/{session.pk}/connect") for each in (world.admin, alice)]

    assert [answer.status_code for answer in answers] == [200, status]
