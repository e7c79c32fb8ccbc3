import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from apps.accounts.models import Organization, Role, User
from apps.audit import services as audit
from apps.audit.models import AuditEntry
from apps.audit.reading import read
from apps.fleet.models import Node, NodePool
from apps.notifications.models import Notification
from apps.people.services.lifecycle import update_person
from tests.pages.reading import visit
from tests.reports.downloads import lines_of
from tests.support.forms import OpenForm
from tests.support.world import micros

embedded = pytest.mark.embedded

NEW_PASSWORD = "tangerine bicycle orchestra"


def latest(reader, action):
    [reading] = read([AuditEntry.objects.filter(action=action).order_by("created_at", "id").last()], reader)
    return reading


def found(world, reader, words):
    return [entry["action"] for entry in world.api(reader).get("/api/v1/audit-log", {"q": words}).json()["results"]]


@embedded
def test_a_change_is_read_in_peoples_units_and_kept_and_exported_exactly(world):
    audit.update(world.a100, {"hourly_rate_micros": micros(40)}, actor=world.admin)
    api, query = world.api(world.admin), {"action": "offering.update"}
    sentence = f"admin@example.org changed the offering “{world.a100}”: hourly rate from 4.00 credits to 40.00 credits."

    [entry] = api.get("/api/v1/audit-log", query).json()["results"]
    assert (entry["sentence"], entry["after"]) == (sentence, {"hourly_rate_micros": 40_000_000})
    assert entry["facts"] == [{"name": "hourly rate", "text": "4.00 credits → 40.00 credits"}]
    assert api.get(f"/api/v1/audit-log/{entry['id']}").json() == entry
    [line] = lines_of(api.get("/api/v1/audit-log/export", query))
    assert line["after"] == '{"hourly_rate_micros": 40000000}'
    browser = world.signed_in(world.admin)
    assert sentence in visit(browser, reverse("site_audit_log"))
    assert sentence in visit(browser, reverse("admin:audit_auditentry_changelist"), data={"q": "changed hourly"})
    assert sentence in visit(browser, reverse("admin:audit_auditentry_change", args=[entry["id"]]))


@embedded
def test_everyday_entries_and_one_that_has_no_wording_read_well(world, alice):
    session = world.ask("pause", world.start(alice, name="{thesis}"))
    audit.record("session.copy_starter_files", session, actor=alice, after={"memory_mib": 2048, "note": "1.000000"})

    for action, sentence in {
        "wallet.grant": "admin@example.org granted 100.00 credits to alice@example.org.",
        "session.pause": "alice@example.org paused the session “{thesis}”.",
        "session.running": "The session “{thesis}” is running.",
        "group.create": "gShare created the group “Vision”.",
        "session.copy_starter_files": "alice@example.org copied starter files for the session “{thesis}”.",
    }.items():
        assert latest(world.admin, action).sentence == sentence
    assert [fact.text for fact in latest(world.admin, "session.copy_starter_files").facts] == ["2 GiB", "1.000000"]


def test_ids_become_names_after_deletion_too_but_only_those_that_the_reader_may_see(world):
    old, new = (audit.create(NodePool(name=name), actor=None) for name in ("Pilot", "Main"))
    elsewhere = audit.create(Organization(name="Secret project"), actor=None)
    before, after = {"pool_id": old.pk, "organization_id": elsewhere.pk}, {"pool_id": new.pk}
    after["organization_id"] = world.organization.pk
    audit.record("group.update", world.group, actor=None, before=before, after=after)
    audit.delete(old, actor=None)
    lead = world.person("lead", role=Role.GROUP_ADMIN)

    assert [fact.text for fact in latest(world.admin, "group.update").facts] == [
        "Secret project → University",
        "Pilot → Main",
    ]
    assert latest(lead, "group.update").facts[0].text == "(an organization) → University"
    assert "Pilot" not in latest(lead, "group.update").sentence
    assert ("group.update" in found(world, world.admin, "secret"), found(world, lead, "secret")) == (True, [])


@embedded
def test_a_lead_neither_reads_nor_finds_a_jobs_name_which_can_quote_its_command(world, alice):
    session = world.ask("pause", world.start(alice))
    world.api(alice).post("/api/v1/jobs", {"name": "hunter2", "command": ["true"], "session": session.pk})
    lead = world.person("lead", role=Role.GROUP_ADMIN)

    assert ["hunter2" in str(latest(reader, "job.submit").facts) for reader in (world.admin, lead)] == [True, False]
    assert [found(world, reader, "hunter2 job.submit") for reader in (world.admin, lead)] == [["job.submit"], []]


@embedded
def test_a_page_of_names_takes_as_many_queries_as_one_entry(world, alice):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            world.api(lead).get("/api/v1/audit-log", {"action": "note"})
        return len(captured)

    def note(person):
        after = {"user_id": person.pk, "node_id": Node.objects.get().pk, "gone": f"vol_{person.pk[4:]}"}
        audit.record("note.add", world.group, actor=None, after=after)

    lead = world.person("lead", role=Role.GROUP_ADMIN)
    note(alice)
    for_one = queries()
    for number in range(5):
        note(world.person(f"person{number}", balance=0))
    assert queries() == for_one


def test_search_finds_passwords_sign_ins_and_names(world, alice):
    update_person(alice, {"name": "Zoë Example"}, password=NEW_PASSWORD, actor=world.admin)
    audit.record("user.sign_in", alice, actor=alice)
    audit.record("note.add", world.group, actor=None, after={"note": "Für später"})

    assert "user.update" in found(world, world.admin, "password alice")
    assert found(world, world.admin, "replaced the password of alice") == ["user.update"]
    for words in ("sign_in", "signed", "Zoë sign", f"{alice.pk} sign"):
        assert found(world, world.admin, words) == ["user.sign_in"], words
    assert found(world, world.admin, "später") == ["note.add"]
    assert found(world, world.admin, "sign_in nobody") == []
    [reading] = read(AuditEntry.objects.filter(action="user.update", after__has_key="password"), world.admin)
    assert reading.sentence == "admin@example.org replaced the password of alice@example.org."


@embedded
@pytest.mark.parametrize("way", ["admin", "api", "command"])
def test_a_person_is_told_when_an_admin_replaces_their_password(world, alice, monkeypatch, way):
    """Even one who has not signed in yet, since whoever has the new password can."""
    assert User.objects.get(pk=alice.pk).last_login is None
    if way == "admin":
        path = reverse("admin:accounts_user_change", args=[alice.pk])
        OpenForm(world.signed_in(world.admin), path, having="email").save(new_password=NEW_PASSWORD)
    elif way == "api":
        world.api(world.admin).patch(f"/api/v1/users/{alice.pk}", {"password": NEW_PASSWORD})
    else:
        monkeypatch.setattr("apps.people.management.commands.changepassword.getpass", lambda _: NEW_PASSWORD)
        call_command("changepassword", alice.email)

    told = Notification.objects.get(user=alice, title="An admin replaced your password")
    assert (told.email_due_at is not None, NEW_PASSWORD in told.body) == (True, False)
