import pytest

from apps.sessions.models import Session
from gsharectl.errors import Exit

pytestmark = pytest.mark.embedded


@pytest.fixture
def used_up(world, alice, settings):
    """Alice has used up her minute, of which 7 s are left."""
    settings.API_REQUESTS_PER_MINUTE = 10
    world.clock.shift(53)
    api = world.api(alice)
    for _ in range(10):
        api.get("/api/v1/users/me")


def test_it_waits_as_long_as_the_server_says_and_then_goes_on(ctl, world, site, time, used_up):
    time.events = [lambda: world.clock.shift(7)]
    result = ctl("list --json")
    assert (result.json, time.now) == ([], pytest.approx(7))
    assert "The limit is 10 API requests a minute" in result.err


def test_it_gives_up_on_a_limit_that_never_lifts(ctl, time, used_up):
    result = ctl("start thesis --json")
    assert (result.status, result.error["code"]) == (Exit.REFUSED, "rate_limited")
    assert 170 < time.now <= 180
    assert not Session.objects.exists()


def test_a_wait_outlasts_a_proxys_limit(ctl, site, time):
    time.events = [lambda: site.fail("GET", 429, 429)]
    site.fail("POST", 429)
    assert ctl("start thesis --wait --json").json["id"] == Session.objects.get().pk
    assert site.faults == []
