"""Xid 79 on real nodes, pods and volumes, from a real Prometheus that scrapes a stand-in for dcgm-exporter."""

import pytest

from tests.end_to_end.fleet import A100, H100, SAVE, node_named, notices, runs_of, show
from tests.end_to_end.journey import run_in
from tests.support import exporters
from tests.support.prometheus import running_prometheus
from tests.support.waiting import wait_for
from tests.support.web_server import web_server

pytestmark = [pytest.mark.cluster, pytest.mark.postgres, pytest.mark.soak]

READ = "print(open('kept.txt').read())"


@pytest.fixture
def api(lab_api):
    return lab_api


def test_xid_79_cordons_once_and_only_a_session_on_shared_storage_moves(lab, server, api):
    cluster, node2 = f"/clusters/{api.results('/clusters')[0]['id']}", f"/nodes/{node_named(api, 'node2')['id']}"
    api.post(f"{node2}/cordon")
    sessions = {}
    for storage in ("shared", "node-local"):
        api.patch(cluster, {"storage_class": storage})
        gpu = {"offerings": [A100, H100], "share": 0.25}
        sessions[storage] = api.wait_until(api.post("/sessions", {"name": storage, "gpu": gpu}), "running")
        run_in(api, sessions[storage], SAVE)
    api.post(f"{node2}/uncordon")
    [card] = [card for card in node_named(api, "node1")["devices"] if card["reserved_slots"]]
    shared, local, shown = sessions["shared"], sessions["node-local"], {"gauge": 31}

    def page(_path):
        return 200, exporters.dcgm_xids(card["uuid"], node="node1", **shown), {"Content-Type": "text/plain"}

    def is_cordoned():
        return lab.get("node", "node1")["spec"].get("unschedulable", False)

    with web_server(page) as dcgm:
        target = {"targets": [dcgm.url.removeprefix("http://")]}
        job = {"job_name": "dcgm", "scrape_interval": "1s", "static_configs": [target]}
        with running_prometheus(scrape_configs=[job]) as prometheus:
            api.patch(cluster, {"prometheus_url": prometheus})
            wait_for(lambda: api.results(f"/devices/{card['id']}/history"), interval=0.5, what="Xid 31 to be read")
            assert (node_named(api, "node1")["state"], is_cordoned()) == ("ready", False)

            shown["gauge"] = 79
            wait_for(is_cordoned, interval=0.5, what="the cordon")
            wait_for(lambda: len(runs_of(api, shared)) == 2, timeout=120, interval=0.5, what="the move")
            api.wait_until(shared, "running")
            assert [run["node"] for run in runs_of(api, shared)] == ["node2", "node1"]
            assert run_in(api, shared, READ) == "kept"
            wait_for(lambda: "only on node1, where its files are" in show(api, local)["reason"], what="its reason")
            assert show(api, local)["state"] == "queued"

            api.post(f"/nodes/{node_named(api, 'node1')['id']}/uncordon")
            api.wait_until(local, "running")
            assert run_in(api, local, READ) == "kept"
            assert card["id"] not in runs_of(api, local)[0]["devices"]
            asked = len(dcgm.requests)
            wait_for(lambda: len(dcgm.requests) > asked + 20, interval=1, what="a sweep of the stuck gauge")
            assert not is_cordoned()

    about_cards = [title for title in notices(api) if title.startswith("Card")]
    assert about_cards == [f"Card {card['index']} on node1 of lab1 has failed with Xid 79"]
    assert "The ledger is sound" in server.manage("check_ledger")
