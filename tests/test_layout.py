"""Rules for the tests themselves."""

import ast
from pathlib import Path

import pytest

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def imports_of_tests(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{'tests' if node.level else ''}.{node.module}.{alias.name}".lstrip(".") for alias in node.names]
    return [name for name in names if name.startswith("tests.") and (".test_" in name or ".conftest" in name)]


def test_nothing_imports_from_a_test_file_or_a_conftest():
    found = {path: imports_of_tests(path.read_text()) for path in Path(__file__).parent.rglob("*.py")}
    assert {path: names for path, names in found.items() if names} == {}, "Move what is shared to a module of its own."


@pytest.mark.parametrize(
    "line",
    ["import tests.a.test_b", "from tests.a import test_b", "from tests.a.test_b import c", "from .conftest import c"],
)
def test_each_way_to_write_such_an_import_is_found(line):
    assert imports_of_tests(line)
