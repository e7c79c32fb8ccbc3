"""A changed setting, such as a new default, reaches sessions that are already running."""

import json

from apps.core import secret_store
from apps.fleet import runtimes
from apps.fleet.runtimes import runtime_for as real_runtime_for
from apps.runtimes.kubernetes.client import Client
from tests.runtimes.kubernetes.api_server import serving


def test_the_sweep_closes_private_ranges_where_sessions_run(world, alice, monkeypatch, tmp_path):
    running = world.start(alice)
    world.ask("pause", world.start(world.person("bob", group=world.new_group("Resting"))))
    written, overwrite = [], Client.overwrite
    monkeypatch.setattr(Client, "overwrite", lambda *arguments: written.append(arguments[2]) or overwrite(*arguments))
    monkeypatch.setattr(runtimes, "runtime_for", real_runtime_for)

    with serving(tmp_path) as kubernetes:
        world.cluster.kubeconfig_reference = secret_store.put(kubernetes.kubeconfig())
        world.cluster.save(update_fields=["kubeconfig_reference"])
        world.run_task("tidy")

    path = f"/apis/networking.k8s.io/v1/namespaces/{running.namespace}/networkpolicies/gshare-sessions"
    assert [(request.method, request.path) for request in kubernetes.requests] == [("PATCH", path)]
    [policy] = written
    assert policy["spec"]["policyTypes"] == ["Ingress", "Egress"]
    assert '"except": ["10.0.0.0/8"' in json.dumps(policy)
