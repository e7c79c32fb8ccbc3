"""Submitting a sweep of 1,000 jobs, and looking at it, through the whole of Django."""

import time
from statistics import median

import pytest

from tests.support.fake_cluster import A100

pytestmark = pytest.mark.django_db(transaction=True)

TARGET_SECONDS = 2


def timed(request, *args, **options):
    began = time.perf_counter()
    response = request(*args, **options)
    assert response.status_code in (200, 201), response.text
    return time.perf_counter() - began, response


def test_a_thousand_jobs_are_submitted_in_one_request_of_under_two_seconds(world, alice):
    api, browser = world.api(alice), world.signed_in(alice)
    grid = {name: list(range(10)) for name in ("lr", "width", "seed")}
    order = {"command": ["python", "train.py"], "gpu": {"offering": A100, "share": 0.25}, "grid": grid}
    samples = {}
    for round_ in range(5):
        seconds, response = timed(api.post, "/api/v1/sweeps", order, headers={"Idempotency-Key": str(round_)})
        assert response.data["total"] == 1000
        sweep = response.data["id"]
        taken = {
            "Submitting": seconds,
            "Its page": timed(browser.get, f"/sweeps/{sweep}/")[0],
            "Cancelling": timed(api.post, f"/api/v1/sweeps/{sweep}/cancel")[0],
        }
        for name, seconds in taken.items():
            samples.setdefault(name, []).append(seconds)
        world.settle()

    print()
    for name, each in samples.items():
        print(f"{name}: median {median(each):.2f} s, slowest {max(each):.2f} s")
    assert median(samples["Submitting"]) < TARGET_SECONDS
