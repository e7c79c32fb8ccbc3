"""The clock starts on 10 March 2030 at 09:00 UTC. That is 01:00 in Los Angeles, an hour before its clocks change."""

from datetime import timedelta

import pytest
from django.core import mail

from apps.accounts.models import Organization, User
from apps.people.services import expiry, outbox
from tests.pages.reading import visit
from tests.support.world import START, fresh

pytestmark = [pytest.mark.quick, pytest.mark.embedded]


@pytest.fixture(autouse=True)
def in_los_angeles(world):
    Organization.objects.update(time_zone="America/Los_Angeles")


def test_a_last_day_is_that_day_on_pages_in_mail_and_in_notifications(world, lead):
    client = world.signed_in(lead)
    form = {"email": "new@example.org", "role": "member", "last_day": "2030-03-12"}
    client.post(f"/manage/{world.group.pk}/people/add/", form)
    client.post(f"/manage/{world.group.pk}/people/add/", form | {"email": "added@example.org", "at_once": "1"})
    outbox.send_due()
    expiry.sweep()

    added = User.objects.get(email="added@example.org")
    assert added.notifications.get().title == "Your last day in Vision is 12 Mar 2030"
    assert "until 12 Mar 2030." in next(each.body for each in mail.outbox if each.to == ["new@example.org"])
    assert "last day 12 Mar 2030" in visit(world.signed_in(added), "/groups/")
    in_utc = visit(world.signed_in(world.admin), f"/manage/{world.group.pk}/people/")
    assert ("12 Mar 2030" in in_utc, "13 Mar" in in_utc) == (True, False)


def test_an_end_within_a_day_keeps_its_time(world, alice):
    alice.memberships.update(expires_at=START + timedelta(days=1))
    expiry.sweep()
    assert alice.notifications.get().title == "Your last day in Vision is 11 Mar 2030, 02:00:00 PDT"


def test_pages_and_notices_are_in_the_zone_of_their_readers_organization(world):
    poor = world.person("poor", balance=1)
    session = world.start(poor, share=1)
    world.advance(minutes=10)

    assert poor.notifications.filter(title="“work” will pause at 10 Mar 2030, 01:15:00 PST").exists()
    page = visit(world.signed_in(fresh(poor)), session.get_absolute_url())
    assert ("Created 10 Mar 2030, 01:00:00 PST" in page, "UTC" in page) == (True, False)
    assert world.api(poor).get(f"/api/v1/sessions/{session.pk}").json()["created_at"].endswith("Z")
