"""Which GPU model a session comes back on."""

import pytest

from apps.catalog.models import Offering
from apps.sessions.models import Session
from tests.support.fake_cluster import node

pytestmark = pytest.mark.embedded


@pytest.fixture
def displace(ctl, world):
    """Pause `thesis`, and have someone else take the one card of the model that it had."""
    world.set_nodes(
        node("node1", cards=1), node("node2", cards=1, model="NVIDIA A10"), node("node3", cards=1, model="NVIDIA L4")
    )
    Offering.objects.update(enabled=True)

    def displace():
        had = ctl("show thesis --json").json["gpu"]["offering"]
        ctl("pause thesis --wait")
        Session.objects.update(workspace_nodes=None)
        world.start(world.person("bob"), count=1, offering=Offering.objects.get(pk=had))
        return had

    return displace


@pytest.mark.parametrize("resize", ["", "--gpu 1/2", "--preset Small"])
def test_a_session_that_named_no_model_keeps_the_one_that_it_got(ctl, displace, resize):
    ctl("start thesis --gpu 1 --wait")
    had = displace()
    resumed = ctl(f"resume thesis {resize} --json").json
    assert (resumed["state"], resumed["offerings"]) == ("queued", [had])


def test_any_takes_whichever_is_free_and_then_keeps_that(ctl, displace):
    ctl("start thesis --gpu 1 --wait")
    had = displace()
    moved = ctl("resume thesis --model any --wait --json").json
    assert moved["offerings"] == [moved["gpu"]["offering"]] != [had]


@pytest.mark.parametrize("verb", ["start", "resume"])
def test_several_models_that_were_named_stay_a_choice(ctl, displace, verb):
    if verb == "resume":  # Of one that named no model, and never got as far as running.
        ctl("start thesis --gpu 1")
        ctl("pause thesis --wait")
    ctl(f"{verb} thesis --gpu 1 --model a100 --model a10 --wait")
    had = displace()
    moved = ctl("resume thesis --wait --json").json
    assert (len(moved["offerings"]), moved["gpu"]["offering"] != had) == (2, True)
