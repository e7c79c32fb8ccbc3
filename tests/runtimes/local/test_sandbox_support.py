"""Finding out whether the machine can sandbox a run, and saying why not."""

import os
import subprocess
import sys

import pytest

from tests.runtimes.local.support import working_sandbox
from tests.support import needs

pytestmark = pytest.mark.embedded

EXAMINE = "from apps.runtimes.local.sandbox import plan, support; print(support.examine(plan.SandboxConfig()))"


def test_a_server_that_is_root_leaves_the_machines_shared_mounts_alone(tmp_path):
    working_sandbox()
    if os.geteuid():
        needs.missing("it takes root")
    script = """
    mount -t tmpfs outer "$0" && mount --make-shared "$0" && mkdir "$0/inner" && mount -t tmpfs inner "$0/inner"
    "$@" && mountpoint "$0/inner"
    """
    in_own_mounts = ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, tmp_path]

    printed = subprocess.check_output([*in_own_mounts, sys.executable, "-c", EXAMINE], text=True)

    assert printed == f"Support(no_sandbox=None, no_way_out=None)\n{tmp_path}/inner is a mountpoint\n"
