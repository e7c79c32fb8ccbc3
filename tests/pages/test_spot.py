import pytest
from django.urls import reverse

from apps.sessions.models import Job, Session
from tests.support.world import fresh

pytestmark = pytest.mark.embedded


def test_the_forms_price_spot_work_and_turn_it_on_and_off(world, settings):
    settings.SPOT_PRICE_PERCENT = 25
    alice = world.person("alice")
    browser, size = world.signed_in(alice), {"gpu": "cards", "count": 1, "offering": world.a100.pk}
    order = size | {"name": "cheap", "spot": "on"}

    preview = browser.post("/sessions/new/", order | {"preview": ""})
    assert ("at 25% of the price" in preview.text, preview.context["quote"].price.hourly_micros) == (True, 10**6)
    browser.post("/sessions/new/", order)
    session = world.ask("pause", Session.objects.get(spot=True))
    page = session.get_absolute_url()
    assert "Gives way to other work" in browser.get(page).text

    assert browser.get(f"{page}resize/").context["form"]["spot"].value() is True
    browser.post(f"{page}resize/", size)
    assert (fresh(session).spot, fresh(session).state) == (False, "starting")

    world.ask("pause", session)
    browser.post(reverse("new_job", args=[session.pk]), {"command": "train", "spot": "on"})
    assert "Gives way to other work" in browser.get(Job.objects.get(spot=True, requeue=True).get_absolute_url()).text
