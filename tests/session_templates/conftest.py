import pytest

from tests.session_templates.course import Course


@pytest.fixture
def course(world):
    return Course(world)
