"""What a person installed with a release, which had no sandbox, works in one."""

import pytest

from tests.runtimes.local.support import wheel_with_a_script, working_sandbox
from tests.upgrade.campus import log_of, run
from tests.upgrade.releases import RELEASES, export, running_code_of

pytestmark = [pytest.mark.embedded, pytest.mark.unmigrated]

INSTALL = """
set -e
pip install -q --no-index --no-deps {wheel}
shared=$(realpath volumes/data)/shared
python -m venv --without-pip "$shared"
pip --python "$shared/bin/python" install -q --no-index --no-deps {wheel}
echo notes >notes.txt && ln -s "$HOME/notes.txt" link
printf '#!/bin/sh\\ncat %s/notes.txt\\n' "$HOME" >own-script && chmod +x own-script
"""
USE = "set -e; echo $HOME; greet; python -c 'import greet'; volumes/data/shared/bin/greet; cat link; ./own-script"


@pytest.mark.parametrize("commit", RELEASES, ids=lambda commit: commit[:7])
def test_its_packages_scripts_and_links_work(server, commit):
    working_sandbox()
    wheel = wheel_with_a_script(server.folder / "wheels")
    with running_code_of(export(commit, server.folder / "release"), server):
        api = server.start().api()
        [storage_class] = api.results("/storage-classes")
        volume = api.post("/volumes", {"name": "data", "size_gib": 1, "storage_class": storage_class["id"]})
        installed = run(api, INSTALL.format(wheel=wheel), volumes=[volume["id"]])
        assert installed["exit_code"] == 0, log_of(api, installed)
        api.wait_until({"id": installed["session"]}, "paused")

    server.start()

    assert log_of(api, run(api, USE, session=installed["session"])) == "/home/jovyan\nhello\nhello\nnotes\nnotes\n"
