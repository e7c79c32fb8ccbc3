import pytest

from apps.fleet.models import Device
from apps.sessions.capacity import Fleet
from tests.support.world import state

pytestmark = pytest.mark.embedded


def test_a_fenced_card_is_neither_free_nor_given_out(world, alice):
    Device.objects.filter(index=0).update(fenced=True)
    [free] = Fleet.load().availability_for(alice)
    assert (free.cards, free.whole_cards_free) == (2, 1)

    assert world.start(alice, count=1).live_run.devices.get().is_usable
    second = world.create(alice, share=0.25)
    world.settle()
    assert state(second) == "queued"

    Device.objects.update(fenced=False)
    world.settle()
    assert state(second) == "running"
