import json
import os
import subprocess
import sys

import pytest

from tests.support.server import CHECKOUT
from tests.support.waiting import wait_for
from tests.workers.device_plugin.hardware import ENTRY, FIRST, NIC, SECOND
from tests.workers.device_plugin.kubelet import Kubelet
from tests.workers.operator.servers import CLUSTER_ID
from workers.device_plugin import command

pytestmark = pytest.mark.embedded


@pytest.fixture
def flags(folder, sysfs, monkeypatch):
    for variable in ("GSHARE_URL", "GSHARE_CLUSTER_ID", "GSHARE_NODE_NAME", "GSHARE_AGENT_TOKEN"):
        monkeypatch.delenv(variable, raising=False)
    (folder / "config.json").write_text(json.dumps({"resourceList": [ENTRY]}))
    (folder / "device-plugins").mkdir()
    paths = {"config": folder / "config.json", "exporter-socket": folder / "exporter.socket", "sysfs": sysfs.root}
    return [f"--{flag}={path}" for flag, path in (paths | {"kubelet-dir": folder, "state-dir": folder}).items()]


def test_it_runs_without_django_or_gshare_and_leaves_no_socket(folder, flags, exporter):
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "no.such.settings"}
    with Kubelet(folder) as kubelet:
        process = subprocess.Popen([sys.executable, CHECKOUT / "manage.py", "device-plugin", *flags], env=env)
        try:
            wait_for(lambda: kubelet.health(NIC) == {FIRST: "Healthy", SECOND: "Healthy"})
            process.terminate()
            assert process.wait(timeout=60) == 0
        finally:
            process.kill()
        assert list(kubelet.socket.parent.iterdir()) == [kubelet.socket]


def test_check_lists_what_the_file_selects(flags, capsys):
    command.main([*flags, "--check"])
    assert capsys.readouterr().out == f"amd.com/nic (checked by the exporter): {FIRST}, {SECOND}\n"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--config=missing.json"], "missing.json cannot be read: No such file"),
        (["--sysfs=missing"], "missing is not a sysfs tree"),
        (["--kubelet-dir=missing"], "missing/device-plugins cannot be written to"),
        (["--poll-seconds=nan"], "from 0.1 to 3600"),
        (["--poll-seconds=soon"], "from 0.1 to 3600"),
        (["--url=http://127.0.0.1:1"], "give all of --url, --cluster-id and --node"),
        (["--url=http://127.0.0.1:1", f"--cluster-id={CLUSTER_ID}", "--node=node1"], "set GSHARE_AGENT_TOKEN"),
    ],
)
def test_bad_settings_are_explained(flags, capsys, more, message):
    with pytest.raises(SystemExit, match="2"):
        command.main([*flags, *more])
    assert message in capsys.readouterr().err
