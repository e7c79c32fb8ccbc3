import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
import yaml
from django.core.management import get_commands

from gshare_site.cli import PROGRAMS
from gsharectl import __version__
from tests.support.server import CHECKOUT

pytestmark = pytest.mark.embedded


@pytest.fixture
def gshare(tmp_path):
    def run(*arguments):
        env = os.environ | {"GSHARE_DATA_DIR": str(tmp_path / "data"), "DJANGO_SETTINGS_MODULE": "gshare_site.settings"}
        return subprocess.check_output([sys.executable, "manage.py", *arguments], cwd=CHECKOUT, env=env, text=True)

    return run


@pytest.mark.parametrize("arguments", [[], ["help"], ["--help"], ["-h"]])
def test_help_lists_each_of_our_commands_once_and_makes_no_data_folder(gshare, tmp_path, arguments):
    ours = [name for name, app in get_commands().items() if app.split(".")[0] in ("apps", "gshare_site")]
    said = gshare(*arguments)
    assert sorted(re.findall(r"^  (\S+) +\w", said, re.MULTILINE)) == sorted([*ours, *PROGRAMS])
    assert "\nBack up and restore:\n  backup " in said
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(("name", "flag"), [("agent", "--cgroup-root"), ("doctor", "--timeout")])
def test_help_explains_one_command(gshare, name, flag):
    assert flag in gshare("help", name)


def test_djangos_own_commands_still_run(gshare):
    assert "no issues" in gshare("check")


def test_both_programs_the_package_and_the_chart_have_one_version(gshare):
    client = subprocess.check_output([sys.executable, "-S", "-m", "gsharectl", "--version"], cwd=CHECKOUT, text=True)
    assert client == f"gsharectl {__version__}\n"
    assert gshare("--version") == gshare("version") == f"gshare {__version__}\n"
    chart = yaml.safe_load((CHECKOUT / "deploy/helm/gshare/Chart.yaml").read_text())
    assert version("gshare") == chart["appVersion"] == __version__
