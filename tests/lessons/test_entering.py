"""Who of the staff gets into what, with `visits` standing where a gateway would ask."""

from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.urls import reverse

from apps.accounts.models import Role
from apps.audit.models import AuditEntry
from apps.sessions.models import SessionShare, Visit
from apps.sessions.services import visits
from apps.sessions.session_templates.models import SessionTemplate
from tests.lessons.helpers import call, connect, new_template, open_link, session_of, student, sweep
from tests.pages.reading import visit
from tests.support.world import fresh


def enter(world, user, session):
    """Return whether the visit may still go on, as a function."""
    link = urlsplit(connect(world, user, session).data["url"])
    admission, _ = visits.enter(None, parse_qs(link.query)["link"][0], link.netloc)
    return lambda: Visit.objects.allowed().filter(pk=admission.id).exists()


def invite(world, session, method="post"):
    return getattr(world.api(session.owner), method)(f"/api/v1/sessions/{session.pk}/staff-invitation")


def test_a_templates_term_opens_only_its_sessions_only_to_staff_and_only_while_it_holds(world, lead):
    template, ada, ben = new_template(world, staff_may_enter=True), student(world, "ada"), student(world, "ben")
    session, private = open_link(world, template, ada), world.start(ada, name="private")
    call(world, lead, "start", template=template.pk, students=[ben.pk])
    sweep(world)
    outsiders = [world.admin, world.person("dean", role=Role.ORG_ADMIN), ben]
    outsiders.append(world.person("other", role=Role.GROUP_ADMIN, group=world.new_group("Other")))

    assert [connect(world, each, session).status_code for each in outsiders] == [403, 403, 404, 404]
    # Ben's was started for him, so he has not been shown the term.
    assert [connect(world, lead, each).status_code for each in (private, session_of(ben))] == [403, 403]
    rows = call(world, lead, "students", "get").data["results"]
    assert [each["id"] for row in rows for each in row["sessions"] if each["may_enter"]] == [session.pk]

    goes_on = enter(world, lead, session)
    assert goes_on()
    assert AuditEntry.objects.get(action="session.visit").actor == lead.email
    page = visit(world.signed_in(ada), session.get_absolute_url())
    assert "lead@example.org entered the session." in page
    assert "In now: lead@example.org." in page
    assert "Only you can get in" not in visit(world.signed_in(ada), reverse("share_session", args=[session.pk]))
    assert world.api(lead).post(f"/api/v1/sessions/{session.pk}/files").status_code == 403

    lead.memberships.update(role=Role.MEMBER)
    assert not goes_on()
    lead.memberships.update(role=Role.GROUP_ADMIN)
    assert goes_on()
    SessionTemplate.objects.update(staff_may_enter=False)
    assert (goes_on(), connect(world, lead, session).status_code) == (False, 403)


@pytest.mark.embedded
def test_a_term_that_is_turned_on_later_opens_nothing_until_the_student_goes_on(world, lead, template):
    session = open_link(world, template, ada := student(world, "ada"))

    SessionTemplate.objects.update(staff_may_enter=True)
    assert connect(world, lead, session).status_code == 403
    open_link(world, fresh(template), ada)
    assert connect(world, lead, session).status_code == 200


def test_an_invitation_ends_when_it_is_taken_back_runs_out_or_its_holder_is_no_lead(world, lead, template):
    session, other = (world.start(ada := student(world, "ada")), world.start(ada))
    assert "your own variables" in visit(world.signed_in(ada), f"/sessions/{session.pk}/staff/invite/")

    assert [each["email"] for each in invite(world, session).data["results"]] == [lead.email]
    goes_on = enter(world, lead, session)
    assert (goes_on(), connect(world, lead, other).status_code) == (True, 403)
    assert "Take the invitation back" in visit(world.signed_in(ada), session.get_absolute_url())
    invite(world, session, "delete")
    assert not goes_on()

    invite(world, session)
    assert goes_on()
    world.clock.shift(timedelta(hours=2))
    assert not goes_on()

    invite(world, session)
    lead.memberships.update(role=Role.MEMBER)
    assert (goes_on(), connect(world, lead, session).status_code) == (False, 404)
    world.run_task("tidy")
    assert not SessionShare.objects.exists()
    assert invite(world, session).json()["error"]["code"] == "no_staff"


@pytest.mark.embedded
def test_an_invitation_leaves_a_share_by_name_as_it_is(world, lead):
    session = world.start(ada := student(world, "ada"))
    body = {"whole_session": True, "emails": [lead.email], "hours": 100}
    share = world.api(ada).post(f"/api/v1/sessions/{session.pk}/share", body).data["results"]

    assert invite(world, session).data["results"] == share
    invite(world, session, "delete")
    assert connect(world, lead, session).status_code == 200


@pytest.mark.embedded
def test_a_student_whose_session_was_made_for_them_reads_the_terms_on_the_way_in(world, lead):
    template, ada = new_template(world, staff_may_collect=True), student(world, "ada")
    call(world, lead, "start", template=template.pk, students=[ada.pk])
    sweep(world)
    client, button = world.signed_in(ada), reverse("connect_session", args=[session_of(ada).pk])
    link = reverse("template_link", args=[template.pk])

    assert client.post(button).url == link
    assert "Staff may collect files from it" in visit(client, link)
    assert not template.sessions.collectable().exists()
    client.post(link, visit(client, link).answers)
    assert template.sessions.collectable().exists()
    assert "link" in parse_qs(urlsplit(client.post(button).url).query)
