import pytest

from apps.catalog.models import Offering
from apps.clusters.services import cluster_reports
from apps.sessions.orders import NotOffered
from tests.support.fake_cluster import node


def report_a_new_model(world):
    world.lab.nodes["node2"] = node("node2", cards=2, model="B200")
    for _ in range(2):
        world.clock.shift(1)
        cluster_reports.take_in_inventory(world.cluster, world.lab.observe())
    return Offering.objects.get(gpu_model="B200")


def test_a_new_model_waits_for_its_price_at_a_site_that_sets_prices(world, alice):
    offering = report_a_new_model(world)

    with pytest.raises(NotOffered):
        world.create(alice, count=1, offering=offering)
    assert world.admin.notifications.get().title == "B200 needs a price"


def test_a_new_model_can_be_used_at_once_where_all_have_the_default_rate(world, alice, settings):
    Offering.objects.update(hourly_rate_micros=settings.DEFAULT_GPU_RATE_MICROS)

    assert world.start(alice, count=1, offering=report_a_new_model(world)).state == "running"
