import os
import shutil
import subprocess
import sys

import pytest

from apps.runtimes.jobs import JobSpec

pytestmark = pytest.mark.embedded


@pytest.fixture
def run(tmp_path):
    def run(*command, directory="", path=os.environ["PATH"]):
        job = JobSpec(f"job_{os.urandom(4).hex()}", 1, command, directory)
        variables = {"PATH": path, "HOME": str(tmp_path), "TMPDIR": str(tmp_path), **job.environment}
        done = subprocess.run(job.argv, env=variables, stdout=subprocess.PIPE, text=True, check=False)
        return done.returncode, done.stdout

    return run


@pytest.mark.parametrize("start", ["", "#!/bin/bash\n", "\ufeff\n#! /usr/bin/env bash\n", "#!/bin/bash -u\n"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_script_activates_an_environment_and_stops_at_the_first_error(run, tmp_path, start, line_end):
    (tmp_path / "activate").write_text('export WHERE="inside with $# arguments"')
    script = f"{start}source ./activate\necho $WHERE\n(exit 3) | cat\necho too far\n"

    exit_code, printed = run(script.replace("\n", line_end))

    failure = f"gShare: line {start.count(chr(10)) + 3} failed with code 3, so the job stops there.\n"
    assert (exit_code, printed) == (3, f"inside with 0 arguments\n{failure}")


def test_a_script_can_choose_to_go_on_after_errors(run):
    assert run("set +e\n(exit 4)\necho $? $#") == (0, "4 0\n")
    assert run("false || true\necho on") == (0, "on\n")


def test_without_bash_a_script_still_stops_at_the_first_error(run, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name in ("sh", "rm"):
        (programs / name).symlink_to(shutil.which(name))

    assert run("echo $0\nfalse\necho too far", path=str(programs)) == (1, "sh\n")
    assert run("#!/bin/sh\nfalse\necho too far") == (1, "")


def test_another_interpreter_gets_a_file_and_imports_from_the_jobs_folder(run, tmp_path):
    (tmp_path / "model.py").write_text("SIZE = 7")
    script = f"#!{sys.executable} -u\nimport model\nprint(model.SIZE, open(__file__).read(2))\nraise SystemExit(5)"

    assert run(script) == (5, "7 #!\n")
    assert run("#!/no/such/interpreter\nhello")[0] == 127


def test_words_stay_words_and_may_begin_with_variables(run, tmp_path):
    (program := tmp_path / "my program").write_text("#!/bin/sh\necho ran")
    program.chmod(0o755)

    assert run("echo", "$HOME", "a|b") == (0, "$HOME a|b\n")
    assert run("DATA=a b", "printenv", "DATA") == (0, "a b\n")
    assert run("./my program") == (0, "ran\n")


@pytest.mark.parametrize("directory", ["a b", "./a b", "~/a b", "~//a b/", "$HOME/a b", "${HOME}/a b"])
def test_a_folder_can_be_named_from_the_home_folder(run, tmp_path, directory):
    (tmp_path / "a b").mkdir()

    assert run("pwd", directory=directory) == (0, f"{tmp_path}/a b\n")


def test_a_missing_folder_is_named(run, tmp_path):
    assert run("pwd", directory="~") == (0, f"{tmp_path}\n")
    assert run("pwd", directory="~/gone") == (125, "gShare: this job's folder, ./gone, is missing or closed to it.\n")


@pytest.mark.parametrize(
    "failing", ["step", "source ./steps.sh", "for _ in 1; do false; done >table.csv", "found=$(step)", "(step)"]
)
def test_the_log_names_the_scripts_own_line_once_and_no_file_gets_the_message(run, tmp_path, failing):
    (tmp_path / "steps.sh").write_text("\n" * 20 + "false\necho too far")
    script = f"step() {{ false; }}\nstep || true\n{failing}\necho too far"

    assert run(script) == (1, "gShare: line 3 failed with code 1, so the job stops there.\n")


@pytest.mark.parametrize("chain", ["source gone 2>&- && echo ran", "cd gone 2>&- && echo ran", "true && false"])
def test_a_chain_that_fails_stops_the_script(run, chain):
    script = f"set -u; true && echo first\n{chain}\n\necho too far"

    assert run(script) == (1, "first\ngShare: line 2 failed with code 1, so the job stops there.\n")


@pytest.mark.parametrize(
    "lines",
    [
        "[ -f gone ] && echo there",
        "false && echo yes || true",
        "for try in 1 2; do\n  false && echo yes\ndone",
        "for try in 1 2; do\nfalse && break\ndone",
        "set +e\nfalse && echo yes",
        "true && mkdir made\ncd $_; cat <<END >/dev/null\na && b\nEND",
    ],
)
def test_a_chain_that_asks_a_question_does_not(run, lines):
    assert run(f"{lines}\necho on") == (0, "on\n")
