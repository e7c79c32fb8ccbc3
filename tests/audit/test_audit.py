import pytest

from apps.accounts.models import Role
from apps.audit.models import AuditEntry

pytestmark = pytest.mark.quick


def denials():
    return list(AuditEntry.objects.filter(action="access.denied").order_by("pk").values_list("actor", "target_id"))


def test_a_change_is_recorded_with_its_actor_request_and_both_values(world):
    api, path = world.api(world.admin), f"/api/v1/offerings/{world.a100.pk}"
    response = api.patch(path, {"hourly_rate": "2.5", "enabled": True})
    api.patch(path, {"hourly_rate": "2.5"})

    [entry] = api.get("/api/v1/audit-log?action=offering.update").json()["results"]
    assert (entry["actor_id"], entry["target_id"]) == (world.admin.pk, world.a100.pk)
    assert (entry["before"], entry["after"]) == ({"hourly_rate_micros": 4_000_000}, {"hourly_rate_micros": 2_500_000})
    assert entry["request_id"] == response["X-Request-Id"]


def test_denials_are_kept_once_for_each_actor_target_and_minute(world, alice):
    first, second = world.start(alice), world.start(alice)
    bob, carol = (world.api(world.person(name)) for name in ("bob", "carol"))
    for _ in range(3):
        bob.get(f"/api/v1/sessions/{first.pk}")
        bob.post(f"/api/v1/sessions/{first.pk}/pause", headers={"Idempotency-Key": "rolled back"})
        bob.post(f"/api/v1/sessions/{second.pk}/pause", headers={"Idempotency-Key": "rolled back"})
        carol.get(f"/api/v1/sessions/{first.pk}")
    world.outage(minutes=1)
    bob.get(f"/api/v1/sessions/{first.pk}")

    assert denials() == [
        ("bob@example.org", first.pk),
        ("bob@example.org", second.pk),
        ("carol@example.org", first.pk),
        ("bob@example.org", first.pk),
    ]


def test_invented_ids_cannot_fill_the_log(world, alice, client):
    api = world.api(alice)
    for number in range(10):
        client.get(f"/api/v1/sessions/ses_{number:026}")
        api.get(f"/api/v1/sessions/ses_{number:026}")
    assert denials() == [("anonymous", "")]


def test_a_group_admin_reads_only_their_own_groups_entries(world, alice):
    world.start(alice)
    world.start(world.person("bob", group=world.new_group("Other")))
    lead = world.api(world.person("lead", role=Role.GROUP_ADMIN))
    assert [entry["actor"] for entry in lead.get("/api/v1/audit-log?action=session.create").json()["results"]] == [
        alice.email
    ]
