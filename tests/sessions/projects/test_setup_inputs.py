import pytest
from django.core.exceptions import ValidationError

from apps.sessions.projects import setup_inputs
from tests.sessions.projects.sending import entry

pytestmark = pytest.mark.embedded

FILES = {
    "train.py": b"import model",
    "setup.py": b"setup()",
    "pyproject.toml": b"[project]",
    "requirements.txt": b"torch>=2  # for train.py\n-r lists/base.txt\n./wheels/a.whl ; os_name == 'posix'\n",
    "lists/base.txt": "-c pins.txt\r\nnumpy\r\n".encode("utf-16"),
    "lists/pins.txt": b"-i https://${INDEX}/simple\n",
    "wheels/a.whl": b"a",
    "wheels/b.whl": b"b",
    "environment.yml": b"dependencies:\n  - pip:\n    - -r lists/pins.txt\n",
    "install.sh": b"#!/bin/bash\n# Don't edit.\nset -e\npip install \\\n  wheels/b.whl\n",
    "loop.sh": b"bash loop.sh",
}
LISTING = {path: entry(text) | {"size": len(text)} for path, text in FILES.items()} | {"linked": {"link": "lists"}}
LISTS = {"requirements.txt", "lists/base.txt", "lists/pins.txt", "wheels/a.whl"}
VARIABLES = {"DATA": "small", "INDEX": "example.org", "PIP_PRE": "1", "LIST": "requirements.txt"}


def find(command, *patterns):
    return setup_inputs.find(command, patterns, LISTING, VARIABLES, FILES.get)


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("pip install -r requirements.txt", LISTS),
        ("python3 -m pip install -q --requirement=./requirements.txt && echo done", LISTS),
        ("python -m venv .venv\r\n. .venv/bin/activate\r\nCC=gcc pip3 install -r$PWD/$LIST  # all", LISTS),
        ("pip install 'torch>=2' numpy", set()),
        ("pip install --no-index --find-links wheels a", {"wheels/a.whl", "wheels/b.whl"}),
        ("pip install wheels/*.whl", {"wheels/a.whl", "wheels/b.whl"}),
        ("pip install 'a @ file:wheels/a.whl'", {"wheels/a.whl"}),
        ("conda env create", {"environment.yml", "lists/pins.txt", "pyproject.toml"}),
        ("bash install.sh", {"install.sh", "wheels/b.whl"}),
    ],
)
def test_installing_packages_depends_on_what_it_names(command, files):
    assert find(command).files.keys() == files


@pytest.mark.parametrize(
    "command",
    [
        *("make", "python download.py", "uv sync", "pip install .", "pip install '.[dev]'", "cd lists; pip install a"),
        *(
            "pip install $(cat names)",
            "pip install 'open",
            "pip install a | tee log",
            "bash missing.sh",
            "bash loop.sh",
        ),
        *("pip install -r linked/base.txt", "#!/usr/bin/env python\nset", "pip install wheels/{a,b}.whl"),
    ],
)
def test_anything_else_depends_on_the_whole_project(command):
    assert find(command).files == LISTING


def test_an_editable_install_does_not_depend_on_what_its_modules_say():
    files = find("pip install -e '.[dev]'").files

    assert (files["train.py"], files["setup.py"]) == ({}, LISTING["setup.py"])


def test_its_owner_can_say_what_it_depends_on():
    assert find("make", "./lists/", "*.toml").files.keys() == {"lists/base.txt", "lists/pins.txt", "pyproject.toml"}
    assert find("pip install -r requirements.txt", "train.py").files.keys() == {"train.py", *LISTS}
    with pytest.raises(ValidationError, match="Nothing in the project matches “Makefile”"):
        find("make", "Makefile")


def test_an_installer_gets_only_the_variables_and_volumes_that_bear_on_it():
    installing, other = find("pip install -r requirements.txt"), find("python download.py")

    assert (installing.variables.keys(), installing.may_read_volumes) == ({"INDEX", "PIP_PRE"}, False)
    assert (other.variables, other.may_read_volumes) == (VARIABLES, True)
    assert find("pip install ~/volumes/wheels/a.whl").may_read_volumes
