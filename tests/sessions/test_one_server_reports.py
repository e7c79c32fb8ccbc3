"""What owners and admins are told about runs on the server's own machine."""

from dataclasses import replace

import pytest

from apps.catalog.models import Image, Preset
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.fleet.services import clusters
from apps.operations.doctor import clusters as doctor
from apps.runtimes.breaches import GIB, Breach, Limit
from apps.runtimes.folder_sizes import Count
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import Check, Probe, Verdict
from apps.runtimes.volumes import DiskUsage, DiskUse
from apps.sessions.models import Job
from apps.sessions.workspaces.models import WorkspaceDisk
from apps.storage.models import Volume
from tests.pages.reading import visit
from tests.support.local_sandbox import WORKS, pretend
from tests.support.world import fresh, state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


@pytest.fixture
def machine(world, settings, monkeypatch):
    settings.LOCAL_RUNTIME = "everyone"
    Cluster.objects.update(kind=Cluster.Kind.LOCAL)
    pretend(WORKS, settings, monkeypatch)
    return fresh(world.cluster)


def test_the_count_that_stopped_a_run_becomes_its_reading(world, alice, machine):
    session = world.start(alice)
    pod = world.lab.pod_of(session)
    pod.disks, pod.counts = DiskUsage(DiskUse(GIB, 900 * GIB, 1, 1000), {}), {"": Count(GIB)}
    world.run_task("measure_disks", machine.pk)
    assert WorkspaceDisk.objects.get(pk=session.pk).counted_bytes == GIB

    pod.counts = {"": Count(12 * GIB)}
    pod.breaches = (Breach(Limit.DISK, "Its workspace holds 12 GiB.", ends_run=True, number=1),)
    world.advance(seconds=15)

    assert (state(session), WorkspaceDisk.objects.get(pk=session.pk).counted_bytes) == ("paused", 12 * GIB)


@pytest.mark.parametrize("kind", ["volume", "image"])
def test_an_offer_that_has_vanished_is_named_to_its_user_and_located_for_admins(
    world, alice, machine, tmp_path, monkeypatch, kind
):
    folder, local = tmp_path / "disk", LocalRuntime(tmp_path / "local")
    folder.mkdir()
    if kind == "volume":
        with monkeypatch.context() as patch:
            patch.setattr(runtimes, "runtime_for", lambda _: local)
            offer = {"name": "Offered", "cluster": machine.name, "host_folder": str(folder), "groups": [world.group.pk]}
            world.api(world.admin).post("/api/v1/volumes/register", offer)
        order = {"volumes": [Volume.objects.get()]}
    else:
        order = {"image": Image.objects.create(name="Offered", reference=str(folder))}
    folder.rmdir()
    monkeypatch.setattr(world.lab, "apply", lambda spec: local.apply(replace(spec, node="localhost")))

    session = world.create(alice, **order)
    world.settle()

    reason = fresh(session).reason
    assert (f"The {kind} “Offered” cannot be opened" in reason, str(folder) in reason) == (True, False)
    assert str(folder) in world.admin.notifications.get(title=f"The {kind} “Offered” cannot be opened").body
    [failure] = [check for check in doctor.probe(machine) if check.verdict is Verdict.FAILED]
    assert (failure.name.endswith("Offered"), str(folder) in failure.message) == (True, True)


def test_the_admin_and_doctor_say_how_limits_hold(world, machine, monkeypatch):
    limits = Check("Limits", Verdict.OK, "Held by cgroups v2: memory.")
    monkeypatch.setattr(world.lab, "probe", lambda: Probe(machine.uid, (limits,)))

    monkeypatch.setattr(clusters, "nudge", world.run_task)
    clusters.nudge_local_probe()

    assert [check["message"] for check in fresh(machine).checks] == [limits.message]
    assert limits.message in [check.message for check in doctor.probe(machine)]


def test_doctor_states_no_port_that_the_server_may_have_been_given(machine):
    assert doctor.session_domain(machine)[-1].message.endswith("under *.localhost, on the console's port.")


def test_a_killed_kernel_is_at_the_top_of_the_page_for_a_while(world, alice):
    session = world.start(alice)
    world.lab.pod_of(session).breaches = (Breach(Limit.CARD_MEMORY, "It held too much.", number=1),)

    def is_shown():
        return "breach" in visit(world.signed_in(alice), session.get_absolute_url()).values_of("id")

    world.advance(seconds=15)
    assert is_shown()
    world.advance(minutes=16)
    assert (state(session), is_shown()) == ("running", False)


def test_returning_to_its_own_size_is_not_why_a_session_is_paused(world, alice):
    session, api = world.ask("pause", world.start(alice)), world.api(alice)
    preset = Preset.objects.create(name="Tiny", cpu_millis=500, memory_mib=512)
    job = api.post("/api/v1/jobs", {"command": ["true"], "session": session.pk, "preset": preset.pk}).data
    world.settle()

    api.post(f"/api/v1/jobs/{job['id']}/cancel")
    world.settle()

    assert fresh(session).reason == Job.objects.get().end_reason
    assert session.timeline.first().reason.startswith("Returned to its own size")


@pytest.mark.parametrize(("names", "host"), [(["Thesis"], "thesis"), (["my thesis"], None), (["a", "A"], None)])
def test_the_ssh_host_is_the_name_where_that_works(world, alice, names, host):
    session, *_ = [world.start(alice, name=name) for name in names]
    page = visit(world.signed_in(alice), f"{session.get_absolute_url()}ssh-and-ports/")
    assert f"ssh {host or session.pk.lower()}.gshare" in page
