"""The hand in JupyterLab, through a real gateway. tests/browser has its script."""

import pytest
from aiohttp import web

from apps.accounts.models import Role
from apps.sessions.lessons.models import Hand
from tests.lessons.helpers import call, new_template
from tests.workers.gateway.scene import Server
from workers.gateway import classroom

pytestmark = pytest.mark.embedded

PAGE = "<html><body>JupyterLab</body></html>"
AS_WINDOW = {"Accept": "text/html"}


@pytest.fixture
def pages(monkeypatch):
    async def handle(_server, _request):
        return web.Response(text=PAGE, content_type="text/html")

    monkeypatch.setattr(Server, "handle", handle)
    monkeypatch.setattr(classroom, "FRESH_SECONDS", 0)


def test_a_student_raises_a_hand_and_reads_messages_and_nobody_else_does_for_them(pages, scene, alice):
    world = scene.world
    lead, private, session = world.person("lead", role=Role.GROUP_ADMIN), scene.start(alice), scene.start(alice)
    terms = {"staff_may_enter": True}
    new_template(world, **terms).sessions.create(session=session, user=alice, agreed_at=session.created_at, **terms)
    student, others = scene.visit(session), [scene.visit(session, lead), scene.visit(private)]

    assert student.call("GET", "lab/tree/a.ipynb", headers=AS_WINDOW).text == (
        f'{PAGE}<script src="/.gshare/class.js"></script>'
    )
    assert student.call("GET", "files/report.html", headers=AS_WINDOW).text == PAGE
    assert "Raise hand" in student.call("GET", ".gshare/class.js").text
    for other in others:
        assert other.call("GET", "lab", headers=AS_WINDOW).text == PAGE
        other.call("POST", ".gshare/class", json={"act": "raise"})
    elsewhere = {"Origin": "http://elsewhere.localhost"}
    assert student.call("POST", ".gshare/class", json={"act": "raise"}, headers=elsewhere).status_code == 403
    for body in ([], {"act": "invite"}, {"act": "raise", "question": "x" * 201}):
        assert student.call("POST", ".gshare/class", json=body).status_code == 400
    assert not Hand.objects.exists()

    raised = student.call("POST", ".gshare/class", json={"act": "raise", "question": "Why NaN?"}).json()
    call(world, lead, "message", text="Lower the rate.", everyone=True)
    call(world, lead, "lower-hands", everyone=True)
    desk = student.call("GET", ".gshare/class").json()

    assert raised["hand"]["question"] == "Why NaN?"
    assert (desk["hand"], [each["text"] for each in desk["messages"]]) == (None, ["Lower the rate."])
