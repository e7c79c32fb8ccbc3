"""Replicas that are down, slow or disagreeable, and writers that collide."""

import threading
import time
from datetime import timedelta
from itertools import pairwise
from unittest.mock import Mock

import pytest
import requests
from django.utils import timezone

from apps.core import http
from apps.metrics.errors import TimedOut
from apps.monitoring.delivery import passes, remote_write, writer
from apps.monitoring.delivery.models import AllowedHost, Cursor, MetricAccess
from apps.monitoring.delivery.services import accesses, delivery
from apps.monitoring.delivery.source import Source
from tests.monitoring.delivery.scene import SERVICE, answering, receiver, spec, unreachable
from tests.runtimes.kubernetes.api_server import Reply, failure
from tests.support.waiting import wait_for
from tests.support.world import START, fresh


def test_a_replica_that_was_down_is_backfilled_in_bounded_batches_and_ends_up_identical(scene):
    scene.scrape("steady")
    scene.scrape("brief", start=100, end=200, is_ended=True)
    access = scene.create(spec("steady", "brief"))
    scene.run()
    scene.set_replica(1, unreachable)
    scene.run(720, every=120)
    assert scene.held(0) != scene.held(1)
    assert fresh(access).last_error.startswith("prometheus-1: The API server answered 503")

    scene.set_replica(1)
    scene.world.outage(seconds=30)
    reached = []
    for _ in range(4):
        scene.run(1, every=1)
        reached.append(Cursor.objects.get(replica="prometheus-1").delivered_until)
    assert max(later - earlier for earlier, later in pairwise(reached)) == timedelta(minutes=5)
    assert scene.held(0) == scene.held(1) == scene.in_source('namespace!=""', end=720)
    for number in range(2):
        assert (scene.alive_at(209, number), scene.alive_at(210, number)) == ({"steady", "brief"}, {"steady"})
    assert (fresh(access).state, fresh(access).last_gap) == ("delivering", "")


@pytest.mark.embedded
def test_retries_back_off(scene):
    scene.scrape("util")
    scene.set_replica(1, answering(429))
    scene.create(spec("util"))
    tries = []
    for second in range(0, 92, 2):
        before = len(scene.posts_to(1))
        scene.run()
        tries += [second] * (len(scene.posts_to(1)) - before)
        scene.world.outage(seconds=2)
    assert tries == [0, 2, 6, 14, 30, 60, 90]
    assert len(scene.posts_to(0)) == 4


@pytest.mark.parametrize("code", [401, 403, 404, 408])
def test_samples_wait_for_a_receiver_whose_login_or_address_is_wrong_for_a_while(scene, code):
    scene.scrape("util")
    scene.set_replica(1, answering(code))
    access = scene.create(spec("util"))
    scene.run(60)
    assert f"It answered {code}" in fresh(access).last_error
    scene.set_replica(1)
    scene.run(60)
    assert scene.held(1) == scene.held(0)
    assert (fresh(access).state, fresh(access).last_gap) == ("delivering", "")


@pytest.mark.embedded
@pytest.mark.parametrize("code", [400, 413])
def test_no_request_whose_samples_were_refused_is_sent_again(scene, code):
    scene.scrape("util", "power")
    scene.set_replica(1, answering(code, b"not\x00 today"))
    access = scene.create(spec("util", "power"))
    scene.run(60)
    assert len(scene.posts_to(1)) == len(set(scene.posts_to(1))) == (9 if code == 400 else 3)
    assert fresh(access).last_error == f"prometheus-1: It refused samples of 2 series. It answered {code}: not today."
    assert "prometheus-1 may lack samples from 10 Mar 2030, 09:00:00 UTC to" in fresh(access).last_gap


@pytest.mark.embedded
def test_a_batch_that_always_gets_a_500_is_given_up(scene):
    scene.scrape("util")
    scene.set_replica(1, answering(500))
    access = scene.create(spec("util"))
    scene.run(30 * passes.MAX_CRASHES)
    assert scene.posts_to(1).count(scene.posts_to(1)[0]) == passes.MAX_CRASHES == len(scene.posts_to(1)) - 1
    assert "It was tried 8 times. It answered 500." in fresh(access).last_gap


def test_an_answer_in_the_api_servers_form_is_stored_printable_and_short(scene):
    scene.scrape("util")
    scene.set_replica(1, lambda _body: failure(503, "a\0b" * 10_000))
    access = scene.create(spec("util"))
    scene.run()
    assert "abab" in fresh(access).last_error
    assert len(fresh(access).last_error) < 2000


@pytest.mark.embedded
def test_a_backfill_that_is_too_heavy_for_the_source_goes_step_by_step(scene, monkeypatch):
    def read_only_single_steps(source, selector, labels, window, deadline, read=Source.read):
        if len(list(window.steps())) > 1:
            raise TimedOut("It took too long.")
        return read(source, selector, labels, window, deadline)

    monkeypatch.setattr(Source, "read", read_only_single_steps)
    scene.scrape("util")
    scene.create(spec("util"))
    scene.world.outage(minutes=2)
    scene.run(5, every=1)
    assert scene.held() == scene.in_source('namespace!=""', end=90) != {}


@pytest.mark.embedded
def test_a_group_rests_for_twice_the_cpu_time_that_its_replicas_took(scene, monkeypatch):
    monkeypatch.setattr(writer, "time", Mock(wraps=time, thread_time=Mock(side_effect=[0, 100])))
    scene.scrape("util")
    access = scene.create(spec("util", prometheus=SERVICE | {"replicas": 1}))
    del scene.kubernetes.objects["pods", scene.namespace, "prometheus-1"]
    scene.run()
    assert fresh(access).due_at >= timezone.now() + timedelta(seconds=200)


@pytest.mark.embedded
def test_backfill_has_a_horizon(scene):
    access = scene.create(spec("util"))
    scene.run()
    scene.world.outage(hours=7)
    scene.run()
    assert {cursor.delivered_until for cursor in Cursor.objects.all()} == {START + timedelta(minutes=65)}
    assert "Only 6 hours are backfilled." in fresh(access).last_gap


@pytest.mark.embedded
def test_nothing_is_lost_if_gshare_dies_between_writing_and_recording(scene):
    scene.scrape("util", "power")
    scene.create(spec("util", "power"))
    scene.run(60)
    Cursor.objects.update(delivered_until=START - timedelta(seconds=30))
    scene.world.outage(minutes=2)
    scene.run()
    assert scene.held() == scene.in_source('namespace!=""', end=150)


@pytest.mark.embedded
def test_nothing_is_lost_if_an_answer_is(scene):
    def take_and_time_out(body):
        requests.post(f"{scene.replicas[1]}/api/v1/write", body, headers=remote_write.HEADERS, timeout=30)
        return Reply(504)

    scene.scrape("util")
    scene.create(spec("util"))
    scene.world.outage(minutes=1)
    scene.set_replica(1, take_and_time_out)
    scene.run()
    scene.set_replica(1)
    scene.run(90)
    assert scene.held(0) == scene.held(1) == scene.in_source('namespace!=""', end=120)


@pytest.mark.embedded
def test_a_replica_that_is_new_or_has_lost_its_disk_gets_everything(scene):
    scene.scrape("util")
    scene.set_replica(1, answering(204))
    access = scene.create(spec("util"))
    scene.run(60)
    del scene.kubernetes.objects["pods", scene.namespace, "prometheus-1"]
    scene.run(30)
    assert fresh(access).last_error == "prometheus-1: The Service has no such pod."
    scene.set_replica(1)
    scene.run(30)
    assert scene.held(0) == scene.held(1) != {}


@pytest.mark.embedded
def test_a_replica_that_kept_its_disk_gets_nothing_twice(scene):
    volumes = [{"persistentVolumeClaim": {"claimName": "data-prometheus-1"}}]
    scene.scrape("util")
    scene.set_replica(1, volumes=volumes)
    scene.create(spec("util"))
    scene.run(30)
    del scene.kubernetes.objects["pods", scene.namespace, "prometheus-1"]
    scene.set_replica(1, volumes=volumes)
    scene.run(30)
    assert scene.posts_to(0) == scene.posts_to(1) != []


@pytest.mark.django_db(transaction=True)
def test_a_target_that_hangs_holds_up_no_task_and_no_other_tenant_and_has_one_writer(scene, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 180)  # The first must still hang when the last has begun.
    world, may_answer = scene.world, threading.Event()

    def hang(_path):
        may_answer.wait(180)
        return 204, "", {}

    with receiver(hang) as slow:
        AllowedHost.objects.create(origin=slow.url)
        groups = [world.new_group(f"slow{number}") for number in range(10)]
        scene.scrape("util", *[("util", {"namespace": group.namespace}) for group in groups], end=0)
        for group in groups:
            document = spec("util", remoteWrite={"url": slow.url})
            accesses.create(group, None, name="slow", document=document, actor=world.admin)
        racers = [threading.Thread(target=delivery.deliver, args=[groups[0].pk]) for _ in range(5)]
        try:
            for racer in racers:
                racer.start()
            threads = delivery.start_due()
            wait_for(lambda: len(slow.requests) == len(groups), interval=0.01)

            access = scene.create(spec("util"))
            [ours] = delivery.start_due()
            ours.join()
            assert fresh(access).series_delivered == 1
            assert MetricAccess.objects.leased().count() == len(groups)
        finally:
            may_answer.set()
        for thread in [*racers, *threads]:
            thread.join()
    assert len(slow.requests) == len(groups)
    assert {access.state for access in MetricAccess.objects.all()} == {"delivering"}


def test_a_dead_writers_lease_runs_out(scene):
    scene.scrape("util")
    scene.create(spec("util"))
    MetricAccess.objects.update(leased_until=timezone.now() + delivery.LEASE)
    scene.run(90)
    assert scene.held() == {}
    scene.run(30)
    assert scene.held() == scene.in_source('namespace!=""', end=90)
