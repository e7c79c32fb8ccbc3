import pytest

from gsharectl.errors import Exit
from tests.session_templates.course import Course

pytestmark = pytest.mark.embedded


def test_a_groups_template_is_listed_and_started_under_its_terms(ctl, world):
    Course(world).edit(staff_may_collect=True)
    assert ctl("templates").out.splitlines()[1].split()[:4] == ["Lab", "group", "1.00", "collect"]
    refused = ctl("templates start Lab")
    assert (refused.status, "staff_may_collect" in refused.err) == (Exit.REFUSED, True)
    assert ctl("templates start Lab --staff-may-collect --wait --json").json["state"] == "running"


def test_a_folder_is_handed_out(ctl, world, alice, tmp_path):
    world.api(alice).post("/api/v1/templates", {"name": "Mine"})
    (folder := tmp_path / "handouts").mkdir()
    (folder / "lab.py").write_text("one")
    assert ctl(f"templates hand-out Mine {folder} --json").json["files"] == {"lab.py": 3}
