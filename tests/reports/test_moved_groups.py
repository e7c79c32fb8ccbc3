from datetime import UTC, datetime, timedelta

import pytest
from django.urls import reverse

from apps.accounts.models import Organization
from tests.reports.downloads import lines_of


def move_by_api(world, organization):
    answer = world.api(world.admin).patch(f"/api/v1/groups/{world.group.pk}", {"organization": organization.pk})
    assert answer.status_code == 200


def move_by_form(world, organization):
    path = reverse("admin:accounts_group_change", args=[world.group.pk])
    form = {
        "name": "Vision",
        "organization": organization.pk,
        "memberships-TOTAL_FORMS": 0,
        "memberships-INITIAL_FORMS": 0,
    }
    assert world.signed_in(world.admin).post(path, form).status_code == 302


def rows(world, subject, **query):
    found = world.api(world.admin).get(f"/api/v1/reports/{subject}", query).json()["results"]
    return {row["name"]: (row["figures"]["credits"], row["figures"]["gpu_hours"]) for row in found}


def bill(world, subject, **query):
    return lines_of(world.signed_in(world.admin).get(reverse("export_bill", args=[subject]), query))


def an_hour_passes(world):
    world.advance(hours=1, step=timedelta(hours=1))


@pytest.mark.parametrize("move", [move_by_api, move_by_form])
def test_a_closed_bill_stays_with_the_organization_that_the_group_was_in(world, alice, move):
    world.clock.move_to(datetime(2030, 3, 31, 22, tzinfo=UTC))  # In Tokyo it is April already.
    world.run_task("poll_clusters")
    session = world.start(alice, count=1)
    an_hour_passes(world)
    world.ask("pause", session)
    world.outage(days=3)
    old, march = world.organization, {"first": "2030-03", "last": "2030-03"}
    closed = bill(world, old.pk, **march)

    move(world, new := Organization.objects.create(name="Institute", time_zone="Asia/Tokyo"))

    assert bill(world, old.pk, **march) == bill(world, "site", **march) == closed != []
    assert rows(world, old.pk, by="group", **march) == {"Vision": ("4.000000", 1)}
    assert bill(world, new.pk, first="2030-03", last="2030-04") == []
    assert rows(world, new.pk, by="person", first="2030-03", last="2030-04") == {}


def test_a_run_is_split_where_its_group_moves_and_moves_back(world, alice):
    old, new = world.organization, Organization.objects.create(name="Institute")
    session = world.start(alice, count=1)
    for organization in (new, old):
        an_hour_passes(world)
        move_by_api(world, organization)
    an_hour_passes(world)
    world.ask("pause", session)

    split = {"University": ("8.000000", 2), "Institute": ("4.000000", 1)}
    assert rows(world, "site", by="organization") == rows(world, world.group.pk, by="organization") == split
    assert rows(world, new.pk, by="group") == {"Vision": ("4.000000", 1)}
    assert [line["organization"] for line in bill(world, "site")] == ["University", "Institute", "University"]
