import os
import subprocess

import pytest

from apps.runtimes.jobs import JobSpec

pytestmark = pytest.mark.embedded


def begin(home, *, attempt=1, is_full=False):
    job = JobSpec("job_1", attempt, ("echo", "ran"))
    # With no room for a byte, as on a full disk, a write fails and an empty file can still be made.
    limit = ["sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh"] if is_full else []
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), **job.environment}
    done = subprocess.run([*limit, *job.argv], env=variables, capture_output=True, text=True, check=False)
    return done.returncode, "ran" in done.stdout.split()


def test_an_attempt_begins_only_once_on_a_full_disk(tmp_path):
    assert begin(tmp_path, is_full=True) == (0, True)
    assert begin(tmp_path, is_full=True) == begin(tmp_path) == (125, False)
    assert begin(tmp_path, attempt=2) == (0, True)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_job_that_can_leave_no_mark_at_all_does_not_begin(tmp_path):
    (tmp_path / ".gshare-last-job").mkdir()
    (tmp_path / ".gshare-last-job-job_1-1").mkdir()
    assert begin(tmp_path) == (125, False)
