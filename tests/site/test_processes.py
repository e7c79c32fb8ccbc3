from unittest import mock

import pytest
import redis
from django.core.management import CommandError, call_command

from apps.fleet import runtimes
from apps.fleet.models import Cluster
from gshare_site import session_network
from gshare_site.management.commands import worker
from tests.support.ports import free_port


@pytest.mark.embedded
@pytest.mark.parametrize("command", ["worker", "beat"])
def test_a_process_that_no_other_could_reach_does_not_start(command):
    with pytest.raises(CommandError, match="Set REDIS_URL"):
        call_command(command)


@pytest.mark.postgres
def test_a_worker_is_stuck_only_if_work_waits_and_it_begins_none(settings, monkeypatch):
    monkeypatch.setattr(worker, "time", clock := mock.Mock(**{"monotonic.return_value": 0}))
    broker = redis.Redis.from_url(settings.REDIS_URL)
    broker.delete("celery")
    progress, cut_off = (
        worker.Progress(broker),
        worker.Progress(redis.Redis.from_url(f"redis://127.0.0.1:{free_port()}")),
    )
    clock.monotonic.return_value = worker.STUCK_AFTER_SECONDS

    assert not progress.is_stuck()
    broker.lpush("celery", "a task")
    assert (progress.is_stuck(), cut_off.is_stuck()) == (True, False)
    progress.note_task()
    assert not progress.is_stuck()
    broker.delete("celery")


@pytest.mark.embedded
def test_the_network_settings_reach_a_clusters_runtime(settings, monkeypatch):
    monkeypatch.setenv("GSHARE_NAMESPACE", "console")
    monkeypatch.setenv("GSHARE_SESSION_EGRESS", "internet")
    settings.SESSION_NETWORK = session_network.from_environment()

    config = runtimes.runtime_for(Cluster(name="lab"), kubeconfig="{}")._config

    assert (config.network.control_plane_namespace, config.network.only_internet) == ("console", True)
