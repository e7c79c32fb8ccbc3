import subprocess

import pytest

from apps.runtimes.kubernetes import session_files

pytestmark = pytest.mark.embedded


@pytest.mark.parametrize(
    ("chosen", "used"), [("/gone/zsh", "bash"), ("gone", "bash"), ("/etc", "bash"), ("", "bash"), ("/bin/sh", "sh")]
)
def test_ssh_gets_a_shell_whatever_the_persons_variable_names(chosen, used):
    script = f"{session_files.__path__[0]}/shell"
    variables = {"SHELL": chosen, "PATH": "/usr/bin:/bin"}
    shell = subprocess.run(
        ["/bin/sh", script, "-c", 'basename "$SHELL"'], env=variables, capture_output=True, text=True
    )
    assert shell.stdout == f"{used}\n"
