"""No two things that a person chooses between look alike."""

from contextlib import suppress
from threading import Barrier, BrokenBarrierError

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse

from apps.accounts.models import Group, Membership, Organization
from apps.accounts.services import personal_group, update_user
from apps.audit import services as audit
from apps.catalog.models import Image, Preset
from apps.credits.services import wallet_of
from apps.fleet.models import Cluster, NodePool
from tests.pages.reading import count_queries, visit
from tests.support.forms import OpenForm
from tests.support.races import at_once
from tests.support.world import fresh

embedded = pytest.mark.embedded


@pytest.fixture
def twin(world):
    return world.new_group("Vision", audit.create(Organization(name="Hospital"), actor=None))


@embedded
def test_namesakes_are_told_apart_in_lists_pickers_and_peoples_pages(world, alice, twin):
    Membership.objects.create(user=alice, group=twin)
    admin, both = world.signed_in(world.admin), ["Vision (Hospital)", "Vision (University)"]
    for client, path in [
        (admin, reverse("admin:credits_wallet_changelist")),
        (admin, reverse("admin:accounts_membership_changelist")),
        (admin, reverse("admin:accounts_user_change", args=[alice.pk])),
        (world.signed_in(alice), reverse("new_session")),
        (world.signed_in(alice), reverse("new_booking")),
    ]:
        page = visit(client, path)
        assert [label for label in both if label in page] == both, path

    picker = {"app_label": "accounts", "model_name": "membership", "field_name": "group", "term": "vis"}
    assert sorted(each["text"] for each in admin.get("/admin/autocomplete/", picker).json()["results"]) == both
    assert sorted(Group.objects.values_list(Group.label_in_sql(), flat=True)) == both


@embedded
def test_more_namesakes_take_no_more_queries(world, twin):
    admin, path = world.signed_in(world.admin), reverse("admin:credits_wallet_changelist")
    visit(admin, path)
    queries = count_queries(admin, path)
    for name in "ABC":
        wallet_of(world.new_group("Vision", Organization.objects.create(name=name)))
    visit(admin, path)
    assert count_queries(admin, path) == queries


def test_a_qualifier_follows_renames_moves_and_deletions(world, twin):
    def labels():
        return sorted(map(str, Group.objects.all()))

    audit.update(twin.organization, {"name": "Clinic"}, actor=None)
    assert labels() == ["Vision (Clinic)", "Vision (University)"]
    audit.update(twin, {"organization": None}, actor=None)
    assert labels() == ["Vision (University)", "Vision (no organization)"]
    audit.update(twin, {"name": "Speech"}, actor=None)
    assert labels() == ["Speech", "Vision"]
    audit.delete(audit.update(twin, {"name": "vision"}, actor=None), actor=None)
    assert labels() == ["Vision"]


@embedded
def test_a_persons_own_group_is_always_made_and_changes_no_other_groups_label(world):
    person = world.person("vision", role=None)
    own = personal_group(person)
    update_user(person, {"email": "sight@example.org"}, actor=None)
    assert (str(fresh(own)), str(fresh(world.group))) == ("vision (sight@example.org)", "Vision")


def test_a_name_that_differs_only_in_case_or_spacing_is_refused(world):
    world.new_group("Équipe  une")
    NodePool.objects.create(name="Pilot")
    for row, taken in [
        (Group(name="VISION", organization=world.organization), "Vision"),
        (Group(name="e\u0301quipe une"), "Équipe  une"),
        (Organization(name="university"), "University"),
        (NodePool(name="pilot"), "Pilot"),
        (Preset(name="small", cpu_millis=1000, memory_mib=1024), "Small"),
        (Image(name="jupyterlab", reference="example.org/lab:2"), "JupyterLab"),
        (Cluster(name="Lab", uid="another"), "lab"),
    ]:
        with pytest.raises(ValidationError, match=f"is called “{taken}”"):
            audit.create(row, actor=None)


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_of_two_spellings_that_are_given_at_once_only_one_is_made():
    def make(name):
        with suppress(ValidationError), transaction.atomic():
            audit.create(Organization(name=name), actor=None)
            with suppress(BrokenBarrierError):
                both_made.wait(timeout=0.5)  # Without the lock, the other would get here before this commits.

    both_made = Barrier(2)
    at_once(lambda: make("Physics"), lambda: make("physics"))
    assert Organization.objects.count() == 1


@embedded
def test_the_api_and_the_admin_refuse_it_and_a_group_may_change_its_own_case(world, twin):
    api, body = world.api(world.admin), {"name": "vision", "organization": world.organization.pk}
    assert "Another group is called “Vision”" in api.post("/api/v1/groups", body).json()["error"]["details"]["name"][0]
    assert api.patch(f"/api/v1/groups/{twin.pk}", {"name": "vision"}).json()["name"] == "vision"

    form = OpenForm(world.signed_in(world.admin), reverse("admin:accounts_group_change", args=[twin.pk]), having="name")
    assert "Another group is called “Vision”" in form.save(organization=world.organization.pk).response.text


@embedded
def test_a_stored_pair_stays_editable(world):
    twin = Organization.objects.create(name="university")
    group = Group.objects.create(name="vision", organization=world.organization, namespace="gshare-old")
    admin = world.signed_in(world.admin)

    form = OpenForm(admin, reverse("admin:accounts_organization_change", args=[twin.pk]), having="name")
    assert form.save(time_zone="Asia/Tokyo") is None
    form = OpenForm(admin, reverse("admin:accounts_group_change", args=[group.pk]), having="name")
    assert [form.save(), form.save(name="Sight")] == [None, None]
    assert (fresh(twin).time_zone, str(fresh(group))) == ("Asia/Tokyo", "Sight")
