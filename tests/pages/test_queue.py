from itertools import dropwhile, takewhile

import pytest

from apps.catalog.models import Offering
from apps.sessions.models import Session
from tests.pages.reading import Page, submit, visit
from tests.support.fake_cluster import A100, node
from tests.support.world import fresh, micros

pytestmark = pytest.mark.embedded


def resize_path(session):
    return f"{session.get_absolute_url()}resize/"


def take_first_alternative(client, session):
    page = visit(client, session.get_absolute_url())
    from_form = dropwhile(lambda element: element[1].get("action") != resize_path(session), page.elements)
    page.elements = list(takewhile(lambda element: element[0] != "button", from_form))
    return client.post(resize_path(session), page.answers)


def test_a_waiting_session_shows_its_position_estimate_and_a_button_for_what_starts_now(world, alice, client):
    bob = world.person("bob")
    world.start(bob, count=1)
    world.start(bob, share=0.7)
    session = world.create(alice, count=1)
    assert "There is no estimate yet" in visit(client, session.get_absolute_url())

    world.limit(max_runtime_seconds=3600)
    page = visit(client, session.get_absolute_url())
    assert "1 of 1 waiting for the same hardware It starts by about 10 Mar 2030, 10:00:30 UTC, unless" in page
    assert f"25% of one {A100} 1 CPU, 2 GiB · 1.00 credits/h Start this" in page

    assert take_first_alternative(client, session).url == session.get_absolute_url()
    assert (fresh(session).state, fresh(session).gpu_milli) == ("starting", 250)


def test_the_size_form_starts_from_the_sessions_own_size(world, alice, client):
    session = world.ask("pause", world.start(alice, share=0.333))
    assert f"1.332 credits/h Starts now GPU 33.3% of one {A100}" in visit(client, resize_path(session))
    assert "8.00 credits/h" in Page(submit(client, resize_path(session), preview="", gpu="cards", count=2))
    assert "2.00 credits/h" in visit(client, f"{resize_path(session)}?share=0.5&offering={world.a100.pk}")
    assert fresh(session).state == "paused"

    submit(client, resize_path(session), gpu="none")
    assert (fresh(session).state, fresh(session).gpu) == ("starting", None)
    assert "Pause it first." in visit(client, resize_path(session))


def test_a_refused_size_comes_back_with_the_reason(world, alice, client):
    session = world.ask("pause", world.start(alice))
    page = Page(submit(client, resize_path(session), gpu="cards", count=3))
    assert "the most on one node is 2" in page
    assert (page.answers["count"], fresh(session).gpu) == ("3", None)


def test_ticking_several_models_shows_the_highest_price(world, client):
    world.add_cluster("annex", node("small", cards=1, model="Tesla T4"))
    Offering.objects.filter(gpu_model="Tesla T4").update(hourly_rate_micros=micros(6))
    both = list(Offering.objects.values_list("pk", flat=True))
    assert "up to 1.50 credits/h Starts now" in Page(submit(client, "/sessions/new/", preview="", offering=both))
    assert "Model: Tick at least one." in Page(submit(client, "/sessions/new/", preview="", offering=[]))
    submit(client, "/sessions/new/", offering=both)
    assert Session.objects.get().gpu.models == {A100, "Tesla T4"}


def test_different_shares_of_memory_and_cores_survive_a_button_and_the_form(world, alice, client):
    world.start(alice, count=2)
    world.add_cluster("annex", node("small", cards=1, model="Tesla T4"), node("old", cards=1, model="Withdrawn"))
    body = {"name": "x", "gpu": {"offerings": [A100, "Withdrawn"], "share": 1, "core_share": 0.25}}
    world.start(alice, count=1, offering=Offering.objects.get(gpu_model="Withdrawn"))
    session = Session.objects.get(pk=world.api(alice).post("/api/v1/sessions", body).json()["id"])
    Offering.objects.filter(gpu_model="Withdrawn").update(enabled=False)
    assert "Will wait" in visit(client, resize_path(session))

    take_first_alternative(client, session)
    submit(client, resize_path(world.ask("pause", session)))
    assert (fresh(session).state, str(fresh(session).gpu)) == ("starting", "100% memory, 25% cores of one Tesla T4")
