from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from apps.sessions.models import Session
from apps.sessions.session_templates.services import opening

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


def test_clicks_at_the_same_moment_make_one_session(course):
    barrier = Barrier(3)

    def click(_):
        barrier.wait()
        try:
            return opening.open_under(course.template, course.student, opening.Terms())
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as threads:
        assert set(threads.map(click, range(3))) == {Session.objects.get()}
    assert Session.objects.get().runs.count() == 1
