"""A delivery to a host outside does not outlast the admin who aimed it there."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from apps.accounts.models import Role
from apps.monitoring.delivery.models import AllowedHost, MetricAccess
from apps.monitoring.delivery.services import accesses
from apps.people.services.lifecycle import update_person
from tests.monitoring.delivery.scene import receiver, spec
from tests.support.world import fresh


@pytest.mark.parametrize("is_from_the_release", [False, True])
def test_it_stops_until_another_admin_saves_it_while_one_inside_goes_on(world, scene, is_from_the_release):
    scene.scrape("util", end=300)
    successor, posts = world.person("successor", role=Role.GROUP_ADMIN), []
    with receiver(lambda path: posts.append(path) or (204, "", {})) as host:
        AllowedHost.objects.create(origin=host.url)
        outside = scene.create(spec("util", remoteWrite={"url": f"{host.url}/write"}), name="outside")
        inside = scene.create(spec("util"), name="inside")
        if is_from_the_release:
            MetricAccess.objects.update(specified_by=None, specified_at=None)
            migration = import_module("apps.monitoring.delivery.migrations.0002_specified_by")
            migration.find_in_audit_log(apps, SimpleNamespace(connection=connection))
        scene.run(30)
        assert posts

        update_person(scene.lead, {"is_active": False}, actor=world.admin)
        posts.clear()
        scene.run(60)
        assert (posts, fresh(outside).state, fresh(inside).state) == ([], "refused", "delivering")
        [news] = successor.notifications.filter(title__contains="“outside”")
        assert "lead@example.org chose where it goes" in news.body

        accesses.change(fresh(outside), name="outside", document=outside.spec, actor=successor)
        scene.run(30)
        assert (bool(posts), fresh(outside).state) == (True, "delivering")
