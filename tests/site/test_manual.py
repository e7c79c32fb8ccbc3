import re
import shutil
import subprocess
import sys

import pytest

from gshare_site import environment
from tests.support.server import CHECKOUT

pytestmark = pytest.mark.embedded

# Set by gShare for its own processes or for a job, or by Kubernetes for a pod.
NOT_SETTINGS = {"GSHARE_OUTPUT", "DJANGO_SETTINGS_MODULE", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"}
NAMED = re.compile(r"""\b(GSHARE_[A-Z_]*[A-Z])\b|(?:environ\.get\(|environ\[|getenv\()["'](\w+)""")


def test_the_generated_regions_are_current_and_an_edited_one_is_written_anew(tmp_path):
    docs = shutil.copytree(CHECKOUT / "docs", tmp_path / "docs")
    edited = docs / "reference/settings.md"
    edited.write_text(edited.read_text().replace("| `GSHARE_DEBUG` |", "| `GSHARE_EDITED` |"))
    assert "GSHARE_EDITED" in edited.read_text()

    subprocess.run([sys.executable, "-m", "manual", docs], cwd=CHECKOUT, check=True)

    pages = [page.relative_to(tmp_path) for page in docs.rglob("*.md")]
    stale = [str(page) for page in pages if (tmp_path / page).read_text() != (CHECKOUT / page).read_text()]
    assert stale == [], "Run `make reference`."


def test_every_variable_that_the_code_reads_is_in_the_reference():
    read = set(environment.VARIABLES)
    for package in ("apps", "gshare_site", "gsharectl", "workers"):
        for path in (CHECKOUT / package).rglob("*.py"):
            if "runtimes" not in path.parts:  # Those read and set the variables inside a session.
                read |= {ours or other for ours, other in NAMED.findall(path.read_text())}
    assert {"GSHARE_TOKEN", "GSHARE_NODE_NAME", "XDG_CONFIG_HOME", "GSHARE_JOB_DAYS"} <= read

    reference = "".join((CHECKOUT / f"docs/reference/{name}.md").read_text() for name in ("settings", "commands"))
    generated = "".join(re.findall(r"<!-- generated: .*?<!-- end -->", reference, re.DOTALL))
    assert read - NOT_SETTINGS - set(re.findall(r"\w+", generated)) == set()
