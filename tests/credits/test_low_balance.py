from datetime import timedelta

import pytest

from tests.credits.helpers import news, watch_credits

pytestmark = pytest.mark.embedded


def advance(world, **duration):
    world.advance(step=timedelta(**duration), **duration)
    watch_credits()


def test_a_fall_is_announced_once_with_how_long_all_sessions_can_run(world):
    person = world.person("alice", balance=30)
    world.start(person, count=1)
    half = world.start(person, share=0.5)
    advance(world, minutes=50)
    assert news(person) == []

    advance(world, minutes=40)
    page = world.signed_in(person).get("/wallet/").text
    world.ask("pause", half)
    advance(world, seconds=15)
    world.ask("resume", half)
    advance(world, minutes=30)

    assert news(person) == ["Your credit will last about 3 h 30 min"]
    assert "Your credit is low" in page
    assert "lasts <strong>3 h 30 min</strong>" in page


def test_a_new_fall_after_a_grant_is_announced_again(world):
    person = world.person("alice", balance=8)
    session = world.start(person, count=1)
    watch_credits()
    world.ask("pause", session)
    world.grant(person, 12)
    watch_credits()
    world.ask("resume", session)

    advance(world, hours=2)

    assert news(person) == ["Your credit will last about 2 h", "Your credit will last about 3 h"]
