from dataclasses import replace

import pytest
from django.core.management import CommandError, call_command

from apps.audit.models import AuditEntry
from apps.catalog.models import Offering
from apps.clusters.services import cluster_reports
from apps.core import secret_store
from apps.core.models import IdempotencyKey, StoredSecret
from apps.fleet.models import Cluster, Device, Node
from apps.fleet.services import liveness
from apps.runtimes.protocol import Check, Verdict
from tests.support.fake_cluster import FakeCluster, node
from tests.support.kubeconfig import KUBECONFIG, TOKEN
from tests.support.world import micros, state

pytestmark = pytest.mark.quick

H100 = "NVIDIA H100 80GB HBM3"


@pytest.fixture
def new(world):
    world.fakes["new"] = FakeCluster("uid-new", [node("gpu1", cards=8, model=H100)])
    return world.fakes["new"]


@pytest.fixture
def kubeconfig(tmp_path):
    path = tmp_path / "config"
    path.write_text(KUBECONFIG)
    return path


def test_registering_finds_nodes_cards_and_offerings(new, kubeconfig, capsys):
    call_command("register_cluster", "new", kubeconfig, "--ingress-class", "traefik")

    cluster, offering = Cluster.objects.get(name="new"), Offering.objects.get(gpu_model=H100)
    out, err = capsys.readouterr()
    assert out == f"Registered new as {cluster.pk}: 1 node, 8 cards.\n"
    assert "Session domain" not in err  # It needs none.
    assert (cluster.is_connected, cluster.ingress_class, cluster.runtime_class) == (True, "traefik", "nvidia")
    assert (offering.hourly_rate_micros, offering.enabled, offering.min_cuda_version) == (micros(1), False, "11.8")


def test_a_kubeconfig_is_nowhere_in_plain_text(world, new):
    api, body = world.api(world.admin), {"name": "new", "kubeconfig": KUBECONFIG}
    first, second = (api.post("/api/v1/clusters", body, headers={"Idempotency-Key": "k"}) for _ in range(2))

    assert (first.status_code, first.json()) == (second.status_code, second.json())
    rows = [row for model in (Cluster, AuditEntry, IdempotencyKey, StoredSecret) for row in model.objects.values()]
    assert TOKEN not in str([first.json(), rows])
    assert TOKEN in secret_store.get(Cluster.objects.get(name="new").kubeconfig_reference)


def test_a_cluster_cannot_be_registered_twice_under_another_name(world, new, kubeconfig):
    new.uid = world.cluster.uid
    with pytest.raises(CommandError, match="already registered, as “lab”"):
        call_command("register_cluster", "new", kubeconfig)


def test_a_cluster_cannot_take_anothers_name_in_other_capitals(world, new, kubeconfig):
    world.fakes["LAB"] = new
    with pytest.raises(CommandError, match="Another cluster is called “lab”"):
        call_command("register_cluster", "LAB", kubeconfig)


def test_a_failed_check_is_named_and_nothing_is_kept(new, kubeconfig):
    new.checks = (Check("HAMi", Verdict.FAILED, "No node lists a card."),)
    with pytest.raises(CommandError, match="HAMi: No node lists a card"):
        call_command("register_cluster", "new", kubeconfig)
    assert Cluster.objects.count() == 1


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (None, [], "Cannot read"),
        ("just words", [], "^This is not a kubeconfig"),
        (KUBECONFIG, ["--session-domain", "https://gpu.example.org/"], "no scheme or path"),
        (KUBECONFIG, ["--session-scheme", "ftp"], "invalid choice"),
    ],
)
def test_bad_input_to_register_cluster_gets_one_clear_line(new, tmp_path, content, flags, message):
    if content:
        (tmp_path / "config").write_text(content)
    with pytest.raises(CommandError, match=message):
        call_command("register_cluster", "new", tmp_path / "config", *flags)


def test_only_a_super_admin_sees_how_a_cluster_is_reached(world, alice):
    path = f"/api/v1/clusters/{world.cluster.pk}"
    assert world.api(world.admin).patch(path, {"session_domain": "*.gpu.example.org"}).json()["session_domain"]
    assert set(world.api(alice).get(path).json()) == {"id", "name", "kind", "simulated", "is_connected"}


def test_an_older_report_never_overwrites_a_newer(world):
    world.outage(seconds=1)
    older = world.lab.observe()
    world.set_nodes(node("node1", cards=1))
    assert not cluster_reports.take_in_inventory(world.cluster, older)
    liveness.note_silence(world.cluster, "A timeout from long ago.", asked_at=older.observed_at)
    assert (Device.objects.filter(present=True).count(), Cluster.objects.get().last_error) == (1, "")


def test_a_report_is_taken_in_although_it_contradicts_what_is_reserved(world, alice):
    session = world.start(alice, count=2)
    shrunk = replace(node("node1", cards=1).devices[0], memory_mib=1, slots=0, foreign_cores_percent=100)
    world.set_nodes(node("node1", devices=(shrunk,), cpu_millis=0))
    assert (Node.objects.get().cpu_millis, state(session)) == (0, "running")
    world.ask("pause", session)
    world.assert_sound()


def test_what_other_pods_use_is_not_given_out(world, alice):
    [card] = node("node1", cards=1).devices
    world.set_nodes(node("node1", devices=(replace(card, foreign_memory_mib=20481, foreign_slots=1),)))
    assert state(world.create(alice, share=0.5)) == "queued"
    world.start(alice, share=0.499)


def test_an_unchanged_report_writes_no_history_and_costs_few_queries(world, django_assert_max_num_queries):
    world.set_nodes(*(node(f"node{number}", cards=8) for number in range(20)))
    entries = AuditEntry.objects.count()
    world.outage(seconds=15)
    with django_assert_max_num_queries(10):
        assert cluster_reports.take_in_inventory(world.cluster, world.lab.observe())
    assert AuditEntry.objects.count() == entries


def test_a_garbled_card_is_left_out_and_the_rest_of_the_report_taken_in(world):
    good, bad = node("node1", cards=2).devices
    world.set_nodes(node("node1", devices=(good, replace(bad, model="x" * 101))))
    assert (Device.objects.get(present=True).uuid, Cluster.objects.get().is_connected) == (good.uuid, True)
