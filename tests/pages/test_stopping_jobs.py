import pytest
from django.urls import reverse

from apps.sessions.services.reconcile import reconcile
from tests.operations.jobs import submit
from tests.pages.reading import visit
from tests.support.world import state

pytestmark = pytest.mark.embedded


def test_a_job_offers_no_stop_once_its_command_has_exited(world, alice, client):
    job = submit(world, alice)
    page, question = job.get_absolute_url(), reverse("cancel_job", args=[job.pk])
    world.settle()
    assert "Stop job" in visit(client, page)
    assert "Stop job" in visit(client, question)

    world.lab.finish(job.session)
    reconcile(job.runs.get().pk)

    for expected in ("running", "succeeded"):
        assert state(job) == expected
        assert "Stop job" not in visit(client, page)
        assert "has already ended" in (answer := visit(client, question))
        assert "Stop job" not in answer
        world.advance(seconds=1)
