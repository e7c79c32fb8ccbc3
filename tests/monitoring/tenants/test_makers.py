"""A group's metrics token works only for as long as whoever made it is an admin."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from apps.accounts.models import Membership, Role, User
from apps.audit import services as audit
from apps.monitoring.tenants import identity
from apps.monitoring.tenants.services import tokens
from apps.people.services import memberships
from apps.people.services.lifecycle import update_person
from tests.support.world import fresh

pytestmark = pytest.mark.quick


def works(secret):
    return Client().get("/prometheus/api/v1/labels", headers={"Authorization": f"Bearer {secret}"}).status_code != 401


@pytest.fixture(autouse=True)
def nothing_remembered(db):
    identity.forget()


def role_of(user):
    return Membership.objects.get(user=user)


def disable(world, user):
    update_person(user, {"is_active": False}, actor=world.admin)
    return lambda: update_person(user, {"is_active": True}, actor=world.admin)


def remove(world, user):
    membership = role_of(user)
    memberships.remove_member(membership, actor=world.admin)
    return lambda: memberships.add_member(user, membership.scope, membership.role, actor=world.admin)


def demote(world, user):
    memberships.change_member(role_of(user), {"role": Role.MEMBER}, actor=world.admin)
    return lambda: memberships.change_member(role_of(user), {"role": Role.GROUP_ADMIN}, actor=world.admin)


def expire(world, user):
    Membership.objects.filter(user=user).update(expires_at=timezone.now() + timedelta(seconds=10))
    world.outage(seconds=10)
    return lambda: memberships.add_member(user, world.group, Role.GROUP_ADMIN, actor=world.admin)


def depose(world, user):
    update_person(user, {"is_super_admin": False}, actor=world.admin)
    return lambda: update_person(user, {"is_super_admin": True}, actor=world.admin)


@pytest.mark.parametrize(
    ("role", "lose"),
    [*((Role.GROUP_ADMIN, way) for way in (disable, remove, demote, expire)), (Role.ORG_ADMIN, remove), (None, depose)],
)
def test_it_stops_at_once_and_for_good_and_the_admins_are_told(world, role, lose):
    maker, lead = world.person("maker", role=role), world.person("lead", role=Role.GROUP_ADMIN)
    User.objects.filter(pk=maker.pk).update(is_super_admin=role is None)
    token, secret = tokens.issue(world.group, name="At home", actor=fresh(maker))
    _, kept = tokens.issue(world.group, name="Grafana", actor=lead)
    world.outage(seconds=1)
    assert works(secret)

    come_back = lose(world, maker)
    assert not works(secret)
    world.outage(seconds=1)
    come_back()
    _, new = tokens.issue(world.group, name="Anew", actor=fresh(maker))
    assert [works(each) for each in (secret, kept, new)] == [False, True, True]

    for _ in range(2):
        world.run_task("tidy")
    [news] = lead.notifications.filter(title__contains="metrics token")
    assert ("“At home”" in news.title, "maker@example.org" in news.body) == (True, True)
    assert (fresh(token).state, works(kept), works(new)) == ("revoked", True, True)


def test_other_changes_to_its_maker_leave_it_working(world):
    lead = world.person("lead", role=Role.GROUP_ADMIN)
    _, secret = tokens.issue(world.group, name="Grafana", actor=lead)
    world.outage(seconds=1)

    update_person(lead, {"name": "Lead"}, actor=world.admin)
    memberships.change_member(role_of(lead), {"expires_at": timezone.now() + timedelta(days=9)}, actor=world.admin)
    assert works(secret)


def test_an_org_admins_token_stops_when_the_group_leaves_the_organization(world):
    _, secret = tokens.issue(world.group, name="Grafana", actor=world.person("dean", role=Role.ORG_ADMIN))
    audit.update(world.group, {"organization": None}, actor=world.admin)

    assert not works(secret)
