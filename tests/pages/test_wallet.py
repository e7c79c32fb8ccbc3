import pytest
from django.urls import reverse

from apps.core.views.paging import PAGE_SIZE
from tests.pages.reading import count_queries, visit

pytestmark = pytest.mark.embedded


def test_it_shows_a_cost_to_the_micro_credit(world, alice, client):
    session = world.start(alice, share=0.25)
    world.advance(seconds=100)
    world.ask("pause", session)
    page = visit(client, "/wallet/")
    assert "Available 99.97 credits On hold 0.00 credits Balance 99.97 credits" in page
    assert "1 min 40 s 1.00 0.027777" in page
    assert "−0.027777 99.972223 Grant" in page
    assert "+100.00 100.00" in page


def test_it_shows_and_explains_a_hold(world, alice, client):
    world.start(alice, count=1)
    page = visit(client, "/wallet/")
    assert "Available 99.00 credits On hold 1.00 credits Balance 100.00 credits" in page
    assert "and its next 15 min." in page


def test_a_free_run_is_listed_although_the_ledger_has_nothing_on_it(world, alice, client):
    session = world.start(alice)
    world.advance(minutes=5)
    world.ask("pause", session)
    assert "work CPU only 10 Mar 2030, 09:00:00 UTC 5 min 0.00 0.00" in visit(client, "/wallet/")


def test_it_shows_what_was_written_off(world):
    bob = world.person("bob", balance=1)
    session = world.start(bob, count=1)
    world.outage(minutes=59)
    world.advance(minutes=1)
    world.ask("pause", session)
    assert "1 h 4.00 1.00 3.00 more written off" in visit(world.signed_in(bob), "/wallet/")


def test_a_super_admin_sees_only_their_own(world, alice):
    world.start(alice)
    page = visit(world.signed_in(world.admin), "/wallet/")
    assert "Nothing has run yet" in page
    assert "You have not been given credit yet" in page


def test_the_statement_is_paged_without_losing_the_place_in_the_runs(world, alice, client):
    for _ in range(PAGE_SIZE):
        world.grant(alice, 1)
    first = visit(client, "/wallet/?runs=1")
    assert "+100.00" not in first
    assert "?runs=1&statement=2#statement" in first.values_of("href")
    assert "+100.00 100.00" in visit(client, "/wallet/?runs=1&statement=2")


def test_more_runs_and_charges_take_no_more_queries(world, alice, client):
    def run_for_a_while():
        session = world.start(alice, share=0.5)
        world.advance(minutes=5)
        world.ask("pause", session)

    run_for_a_while()
    few = count_queries(client, "/wallet/")
    run_for_a_while()
    run_for_a_while()
    assert count_queries(client, "/wallet/") == few


@pytest.mark.embedded
def test_the_admin_rounds_a_balance_and_keeps_the_ledger_exact(world):
    world.person("bob", balance="99.685901")
    admin = world.signed_in(world.admin)

    wallets = admin.get(reverse("admin:credits_wallet_changelist")).text
    assert ">99.68<" in wallets
    assert "99.685901" not in wallets
    assert ">99.685901<" in admin.get(reverse("admin:credits_entry_changelist")).text
