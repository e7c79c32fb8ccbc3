import pytest

from apps.sessions.models import Session
from gsharectl.errors import Exit

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def test_a_session_is_parked_shown_and_resumed_by_name(ctl, world):
    world.park_here()
    ctl("start thesis --gpu 1 --wait")
    assert ctl("park thesis --wait").out.startswith("thesis is parked by its owner.")
    assert "back at once" in ctl("show thesis").out
    assert ctl("list").out.splitlines()[1].split()[-3] == "0.00"  # Per hour.
    assert ctl("resume thesis --wait --json").json["state"] == "running"

    world.lab.parking.of(Session.objects.get()).obstacle = "It uses managed memory."
    refused = ctl("park thesis --wait")
    assert (refused.status, "It uses managed memory." in refused.err) == (Exit.ENDED_OTHERWISE, True)
