"""A package that only comes with another can vanish in any upgrade, so whatever is imported is declared."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

pytestmark = pytest.mark.embedded

ROOT = Path(__file__).parents[2]
OURS = ["apps", "gshare_site", "gsharectl", "workers", "tests"]
# The first run in a session's image, with what its JupyterLab brings. The second writes files for the repository.
NOT_IN_THE_SERVER = [ROOT / "apps/runtimes/kubernetes/session_files", ROOT / "apps/monitoring/dashboards/grafana.py"]
INSTALLED_ON_DEMAND = {"atheris"}
# Several packages share this namespace.
NAMESPACES = {"google": ["protobuf"]}


def names(requirements):
    found = (re.match(r"[\w.-]+", line) for line in requirements)
    return {re.sub(r"[-_.]+", "-", name[0]).lower() for name in found if name}


def listed(*files):
    return names(line for file in files for line in (ROOT / file).read_text().splitlines())


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in [] if any(map(path.is_relative_to, NOT_IN_THE_SERVER)) else ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((alias.name.partition(".")[0], path) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0], path


@pytest.fixture(scope="module")
def providers():
    return packages_distributions() | NAMESPACES


@pytest.mark.parametrize("folder", OURS)
def test_every_imported_package_is_declared(folder, providers):
    declared = listed("requirements.txt")
    if folder == "tests":
        declared |= listed("requirements-test.txt") | INSTALLED_ON_DEMAND
    if folder == "gsharectl":
        declared &= names(tomllib.loads((ROOT / "gsharectl/pyproject.toml").read_text())["project"]["dependencies"])
    undeclared = {
        module: str(path.relative_to(ROOT))
        for module, path in imports(folder)
        if module not in {*sys.stdlib_module_names, *OURS} and not names(providers.get(module, [module])) & declared
    }
    assert undeclared == {}


def test_every_declared_package_is_pinned():
    assert listed("requirements.txt", "requirements-test.txt") - listed("constraints.txt") == set()
