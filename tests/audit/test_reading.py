from datetime import UTC, datetime

import pytest
from django.urls import reverse

from apps.accounts.models import Organization, Role
from apps.audit import services as audit
from apps.audit.models import AuditEntry
from apps.core import csv_export
from tests.pages.reading import count_queries, visit
from tests.reports.downloads import lines_of

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


@pytest.fixture
def dean(world, alice):
    """The org_admin, after an entry in each of four scopes and in none."""
    Organization.objects.update(time_zone="Asia/Tokyo")
    speech, sales = world.new_group("Speech", world.organization), world.new_group("Sales")
    world.clock.move_to(datetime(2030, 3, 11, 14, 59, tzinfo=UTC))  # A minute to midnight there.
    audit.record("note.add", alice, actor=world.admin, scope=world.group, before={"n": 1}, after={"n": "<b>2</b>"})
    world.outage(minutes=1)
    for action, scope in [("note.speech", speech), ("note.top", world.organization), ("note.sales", sales)]:
        world.outage(seconds=1)
        audit.record(action, scope, actor=alice)
    audit.record("notebook.open", alice, actor=None)
    return world.person("dean", role=Role.ORG_ADMIN)


@pytest.mark.parametrize(
    ("on_page", "in_api", "expected"),
    [
        ({}, {}, ["note.add", "note.speech", "note.top"]),
        ({"action": "note.top"}, None, ["note.top"]),
        ({"action": "not"}, None, []),
        ({"actor": "ADMIN@"}, None, ["note.add"]),
        ({"q": "alice speech"}, None, ["note.speech"]),
        ({"target": "spee"}, None, ["note.speech"]),
        ({"last_day": "2030-03-11"}, {"until": "2030-03-11T15:00:00Z"}, ["note.add"]),
        ({"first_day": "2030-03-12"}, {"since": "2030-03-11T15:00:00Z"}, ["note.speech", "note.top"]),
    ],
)
def test_page_api_and_exports_filter_alike_within_the_scope(world, dean, monkeypatch, on_page, in_api, expected):
    monkeypatch.setattr(csv_export, "BATCH_SIZE", 2)
    pk, client, api = world.organization.pk, world.signed_in(dean), world.api(dean)
    query, api_query = {"action": "note"} | on_page, {"action": "note", "scope": pk} | (in_api or on_page)

    page = visit(client, reverse("manage_audit_log", args=[pk]), data=query)
    assert [word for word in reversed(page.text.split()) if word.startswith("note.")] == expected
    for entries in [
        reversed(api.get("/api/v1/audit-log", api_query).json()["results"]),
        lines_of(client.get(reverse("export_audit_log", args=[pk]), query)),
        lines_of(api.get("/api/v1/audit-log/export", api_query, headers={"Accept": "text/csv"})),
    ]:
        assert [entry["action"] for entry in entries] == expected


def test_a_lead_exports_only_their_groups_log_and_the_export_is_recorded(world, dean):
    lead = world.person("lead", role=Role.GROUP_ADMIN)
    url = reverse("export_audit_log", args=[world.group.pk])
    [line] = lines_of(world.signed_in(lead).get(url, {"action": "note"}))
    assert (line["time"], line["before"]) == ("2030-03-11T23:59:00+09:00", '{"n": 1}')

    export = AuditEntry.objects.get(action="auditlog.export")
    assert (export.actor_id, export.group_id, export.after) == (lead.pk, world.group.pk, {"action": "note"})
    api = world.api(lead)
    assert len(lines_of(api.get("/api/v1/audit-log/export", {"action": "note"}))) == 1
    assert api.get("/api/v1/audit-log/export", {"scope": world.organization.pk}).status_code == 403


def test_the_page_shows_changes_as_text_in_as_many_queries_however_long_it_is(world, dean):
    client, url = world.signed_in(dean), reverse("manage_audit_log", args=[world.group.pk])
    assert "N 1 → <b>2</b>" in visit(client, url)
    queries = count_queries(client, url)
    about_alice = {"user_id": world.group.memberships.get().user_id}
    audit.record_all(audit.entry("note.add", world.group, actor=dean, after=about_alice) for _ in range(30))
    assert count_queries(client, url) == queries


def test_a_bad_filter_is_kept_and_explained(world, dean):
    client, query = world.signed_in(dean), {"first_day": "2030-03-12", "last_day": "2030-03-11", "actor": "ali"}
    page = visit(client, reverse("manage_audit_log", args=[world.group.pk]), data=query)
    assert "This is before the first day." in page
    assert query.items() <= page.answers.items()
    assert client.get(reverse("export_audit_log", args=[world.group.pk]), {"last_day": "9999-12-31"}).status_code == 400
    assert world.api(dean).get("/api/v1/audit-log", {"since": "soon"}).json()["error"]["code"] == "invalid"
