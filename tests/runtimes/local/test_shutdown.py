import subprocess
import sys
import time
from itertools import count

import psutil
import pytest

from apps.runtimes.local.run_folder import RunFolder
from apps.runtimes.local.shutdown import Shutdown

pytestmark = pytest.mark.embedded

# Once asked to end, it starts a helper on cue, and exits as the helper did.
JOB = """
import signal, subprocess, sys

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("ready", flush=True)
signal.sigwait([signal.SIGTERM])
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
input()
helper = subprocess.Popen(["cat"])
print("saving", flush=True)
sys.exit(helper.wait())
"""


def test_a_helper_that_starts_in_the_middle_of_a_look_is_left_to_finish_saving(tmp_path):
    with subprocess.Popen([sys.executable, "-c", JOB], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline() == "ready\n"
        process, looks = psutil.Process(job.pid), count(1)

        def find():
            if next(looks) == 2:
                print(file=job.stdin, flush=True)
                assert job.stdout.readline() == "saving\n"
            return {process}

        def let_the_helper_finish():
            job.stdin.close()
            time.sleep(0.05)

        shutdown = Shutdown(RunFolder(tmp_path), find, app_pid=None)
        shutdown.carry_out(grace_seconds=60, pause=let_the_helper_finish)

    assert job.returncode == 0
