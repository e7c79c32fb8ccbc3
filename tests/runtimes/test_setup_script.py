import subprocess
import sys

import pytest

from apps.runtimes import setup_command, setup_script

pytestmark = pytest.mark.embedded


def begin(home, command, edition=0):
    [program] = setup_command.variables(command, digest=command, edition=edition).values()
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    process = subprocess.Popen(
        [sys.executable, "-I", "-c", program], env=environment, stderr=subprocess.PIPE, text=True
    )
    assert process.wait() == 0  # JupyterLab goes on from here.
    return process


def ending_of(process):
    with process.stderr:
        return setup_command.ending_in(process.stderr.read())._asdict()


def test_it_waits_for_the_starter_files_and_runs_once(tmp_path):
    process = begin(tmp_path, "cat task >> done", edition=1)
    (tmp_path / "task").write_text("work")
    (tmp_path / setup_script.OWN_FOLDER).mkdir()
    (tmp_path / setup_script.HANDOUTS).write_text('{"edition": 2}')
    assert ending_of(process) == ending_of(begin(tmp_path, "cat task >> done")) == {"exit_code": 0, "output": ""}
    assert (tmp_path / "done").read_text() == "work"


def test_the_first_line_that_fails_ends_it_and_it_is_run_again(tmp_path):
    for _ in range(2):
        ending = ending_of(begin(tmp_path, "echo tried | tee -a tries\n(exit 3)\necho never"))
        assert ending == {"exit_code": 3, "output": "tried\n"}
    assert (tmp_path / "tries").read_text() == "tried\n" * 2
