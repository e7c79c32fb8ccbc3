from datetime import timedelta

import pytest

from apps.metrics.readings import CardReading, Reading
from apps.sessions.idle.verdicts import cpu_sign, gpu_sign
from tests.support.world import START

pytestmark = pytest.mark.quick

JUST_NOW, LONG_AGO = START - timedelta(seconds=30), START - timedelta(hours=1)
BESIDE_OTHERS = {"is_shared": True, "card_percent": 95, "own_percent": 0, "has_loaded_cuda": True}


def card(is_shared=False, **figures):
    return CardReading("GPU-1", is_shared, **figures)


@pytest.mark.parametrize(
    ("cards", "verdict"),
    [
        ([card(**BESIDE_OTHERS, others_percent=70)], "idle"),
        ([card(**BESIDE_OTHERS, others_percent=1, others_launched_at=JUST_NOW)], "unknown"),
        ([card(**BESIDE_OTHERS, others_percent=0, others_launched_at=JUST_NOW)], "idle"),
        ([card(**BESIDE_OTHERS, others_percent=0, others_launched_at=LONG_AGO)], "unknown"),
        ([card(**BESIDE_OTHERS, others_percent=95, launched_at=JUST_NOW)], "busy"),
        ([card(card_percent=0, own_percent=0, launched_at=LONG_AGO)], "idle"),
        ([card(card_percent=3, own_percent=0)], "idle"),
        ([card(card_percent=3)], "busy"),
        ([card(card_percent=0.001)], "idle"),
        ([card(own_percent=0)], "unknown"),
        ([card(card_percent=0), card()], "unknown"),
        ([card(), card(own_percent=1)], "busy"),
    ],
)
def test_what_the_cards_say(cards, verdict):
    assert gpu_sign(Reading(tuple(cards)), since=START).verdict == verdict


def test_a_tiny_preset_is_busy_when_it_uses_all_that_it_has():
    assert [cpu_sign(Reading(cpu_cores=0.09), cpu_millis=limit).verdict for limit in (100, 1000)] == ["busy", "idle"]
