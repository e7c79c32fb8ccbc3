"""Real threads, each with a database connection of its own."""

from datetime import timedelta
from functools import partial

import pytest

from apps.sessions.lessons.models import ClassStart
from apps.sessions.lessons.services import starts
from apps.sessions.models import Run
from tests.lessons.helpers import book_lesson, start_report, student
from tests.support.races import at_once

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.postgres]


def test_sweeps_at_once_start_each_student_once_and_fill_no_more_than_the_seats(world, lead, template):
    for name in ("ada", "ben", "cat", "dan"):
        student(world, name)
    book_lesson(world, lead, template, "09:06", "10:00", seats=3)
    world.clock.shift(timedelta(minutes=1))
    world.run_task("poll_clusters")

    at_once(*[starts.begin_due_lessons] * 3)
    at_once(*[partial(starts.work_through, ClassStart.objects.get().pk)] * 3)

    assert (start_report(world, lead), Run.objects.count()) == (
        ({"started": 3, "refused": 1}, {"dan": starts.NO_SEAT}),
        3,
    )
