"""Real JupyterLabs, measured by the real kubelet. Only HAMi's monitor is a stand-in, as the lab has no cards."""

import pytest

from apps.runtimes.usage import CardUsage
from tests.end_to_end.journey import quarter_card, run_in
from tests.support import exporters
from tests.support.waiting import wait_for
from tests.support.web_server import web_server

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]

BURN_CPU = """
import subprocess
subprocess.Popen(['python3', '-c', 'while True: pass'], start_new_session=True)
"""


def test_an_idle_jupyterlab_is_paused_while_its_busy_neighbour_is_left_alone(server, api):
    [registered], [policy] = api.results("/clusters"), api.results("/policies")
    cards = {card["uuid"]: CardUsage(0, 0) for node in api.results("/nodes") for card in node["devices"]}
    idle, busy = quarter_card(api, name="idle"), quarter_card(api, name="busy")
    for session in (idle, busy):
        api.wait_until(session, "running")
    run_in(api, idle, "print(6 * 7)")
    run_in(api, busy, BURN_CPU)

    def sweep_until_paused():
        server.manage("reap")  # Beat would take minutes over it.
        return api.get(f"/sessions/{idle['id']}")["state"] != "running"

    with web_server(lambda _: (200, exporters.hami(cards), {})) as monitor:
        api.patch(f"/clusters/{registered['id']}", {"hami_monitor_url": monitor.url})
        api.patch(f"/policies/{policy['id']}", {"idle_timeout_seconds": 20})
        wait_for(sweep_until_paused, timeout=240, interval=3, what=lambda: server.manage("reap", "--dry-run"))
        neighbour = api.get(f"/sessions/{busy['id']}/idleness")

    assert api.wait_until(idle, "paused")["reason"].startswith("It has been idle for")
    assert (neighbour["verdict"], neighbour["cpu"]["verdict"], neighbour["is_warned"]) == ("busy", "busy", False)
    titles = [notice["title"] for notice in api.results("/notifications")]
    assert [title.partition(" at ")[0] for title in titles if "“idle”" in title][:2] == [
        "“idle” was paused",
        "“idle” will pause",
    ]
