"""A cluster's own gateway, as admins see and change it, and the runs that began before there was one."""

from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from apps.audit.models import AuditEntry
from apps.fleet.models import Cluster
from apps.fleet.services import operators
from apps.fleet.services.operators import Program
from apps.operations.doctor import clusters as doctor
from apps.runtimes.protocol import Unavailable, Verdict
from apps.sessions.models import Run
from tests.support.world import fresh

DOMAIN = "*.north.example.org"


def command(*arguments):
    call_command("cluster", *arguments, "lab", stdout=(output := StringIO()))
    return output.getvalue().strip()


def findings(world):
    return [(check.name, check.verdict) for check in doctor.way_in(fresh(world.cluster))]


def test_a_token_moves_sessions_to_the_cluster_s_domain_and_removing_it_moves_them_back(world):
    session, api = world.start(alice := world.person("alice")), world.api(world.admin)
    Cluster.objects.update(session_domain=DOMAIN)
    path = f"/api/v1/clusters/{world.cluster.pk}"

    def link():
        return world.api(alice).post(f"/api/v1/sessions/{session.pk}/connect").json()["url"]

    assert findings(world) == [("Gateway of lab", Verdict.WARNING)]
    token = command("gateway-token")
    assert operators.authenticate(world.cluster.pk, token, Program.GATEWAY)
    assert ".north.example.org/" in link()
    assert (api.get(path).json()["has_own_gateway"], api.get(path).json()["gateway_seen_at"]) == (True, None)

    assert api.post(f"{path}/remove-gateway").json()["has_own_gateway"] is False
    assert "through the API server" in command("remove-gateway")
    assert ".north.example.org/" not in link()
    assert not operators.authenticate(world.cluster.pk, token, Program.GATEWAY)
    assert AuditEntry.objects.filter(action="cluster.remove_gateway").count() == 1


def test_a_token_needs_a_session_domain(world):
    Cluster.objects.update(session_domain="")

    with pytest.raises(CommandError, match="session domain first"):
        command("gateway-token")
    assert findings(world) == []


def test_a_silent_gateway_shows_in_the_admin_and_fails_doctor(world):
    Cluster.objects.update(session_domain=DOMAIN)
    command("gateway-token")

    def page():
        return world.signed_in(world.admin).get(f"/admin/fleet/cluster/{world.cluster.pk}/change/").text

    assert (findings(world), "has not called yet" in page()) == ([("Gateway of lab", Verdict.FAILED)], True)
    Cluster.objects.update(gateway_seen_at=timezone.now())
    assert (findings(world), "was last seen" in page()) == ([], True)
    world.advance(minutes=2)
    assert (findings(world), "has not called lately" in page()) == ([("Gateway of lab", Verdict.FAILED)], True)


def test_a_run_without_a_relay_is_named_and_tried_until_it_has_one(world):
    Cluster.objects.update(session_domain="")
    alice, asked = world.person("alice"), []
    older, _newer = world.start(alice), world.start(alice, name="newer")
    older.runs.update(relay_address="")

    def add_relay(ref, lock):
        asked.append((ref.run_id, lock))
        if len(asked) == 1:
            raise Unavailable("The credential may not get pods/exec.")
        return "10.244.0.7"

    world.lab.add_relay = add_relay
    world.run_task("add_relays")
    [check] = doctor.way_in(fresh(world.cluster))
    assert older.pk in check.message

    world.run_task("add_relays")
    world.run_task("add_relays")

    run = Run.objects.get(session=older)
    assert (run.relay_address, asked, findings(world)) == ("10.244.0.7", [(run.pk, run.relay_lock)] * 2, [])
