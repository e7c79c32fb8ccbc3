"""Every route, as everyone. A route that is missing from the table fails the suite."""

import pytest
from django.db import transaction
from django.urls import get_resolver, reverse

from tests.site.scene import ROUTES, Scene


@pytest.mark.embedded
def test_every_route_answers_each_caller_as_the_table_says(world):
    scene, surprises = Scene(world), []
    scene.sign_everyone_in()
    for route in ROUTES:
        for caller, expected in route.expected.items():
            with transaction.atomic():
                transaction.get_connection().atomic_blocks[-1]._from_testcase = True
                if (answer := scene.answer(route, caller)) != expected:
                    surprises.append(f"{route.method} {route.name} as {caller}: {answer}, not {expected}")
                transaction.set_rollback(True)
    assert surprises == []


def served_routes(patterns, namespace=""):
    """Yield (name, method), with None for a method where the view does not declare its own."""
    for pattern in patterns:
        if hasattr(pattern, "url_patterns"):
            yield from served_routes(pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else namespace)
        elif pattern.name or namespace != "admin:":  # The admin's nameless routes are redirects and its 404.
            methods = set(getattr(pattern.callback, "actions", [])) - {"head"}
            yield from ((f"{namespace}{pattern.name}", method and method.upper()) for method in methods or [None])


@pytest.mark.quick
def test_the_table_lists_every_route():
    listed = {(route.name, method) for route in ROUTES for method in (route.method, None)}
    assert set(served_routes(get_resolver().url_patterns)) - listed == set()


@pytest.mark.quick
@pytest.mark.parametrize("caller", ["peer", "guest", "stranger"])
def test_lists_show_nothing_of_what_their_details_hide(world, caller):
    scene = Scene(world)
    api = world.api(scene.people[caller])
    for route in ROUTES:
        if route.name.endswith("-detail") and route.method == "GET" and route.expected[caller] == "404":
            listing = api.get(reverse(route.name.replace("-detail", "-list")))
            assert scene.arguments[route.about][0] not in listing.content.decode(), route.name
