"""Saving templates, and holding a group to them."""

import pytest

from apps.accounts.models import Membership
from apps.audit.models import AuditEntry
from apps.people.services import lifecycle as people
from apps.sessions.session_templates.models import SessionTemplate
from apps.sessions.session_templates.services import opening, templates
from tests.pages.reading import Page, count_queries, submit, visit
from tests.storage.scene import error_of
from tests.support.world import fresh, state

pytestmark = pytest.mark.embedded


def hold(course, is_held=True):
    url = f"/api/v1/groups/{course.world.group.pk}/template-rule"
    assert course.world.api(course.lead).put(url, {"held_to_templates": is_held}).status_code == 200


def test_a_lead_saves_and_edits_a_template_on_its_page(course, world):
    browser, pasted = world.signed_in(course.lead), '\ufeff# Keys\r\nexport API_KEY="k3y = 1"\r\n\r\nQUOTED=\'"a"\'\r\n'
    answers = {"name": "Week 1", "variables": pasted, "setup_command": "cd w1\r\nmake", "staff_may_enter": "on"}
    page = Page(submit(browser, f"/manage/{world.group.pk}/templates/new/", follow=True, **answers))
    template = SessionTemplate.objects.get(name="Week 1")
    assert template.link in page
    assert (template.variables, template.setup_command) == ({"API_KEY": "k3y = 1", "QUOTED": '"a"'}, "cd w1\nmake")
    assert "k3y" not in str(list(AuditEntry.objects.values()))

    path = f"/templates/{template.pk}/edit/"
    opened = visit(browser, path).answers | {
        "variables": 'API_KEY=k3y = 1\nQUOTED=""a""',
        "setup_command": "cd w1\nmake",
    }
    templates.update(template, actor=course.lead, description="By a colleague")
    assert browser.post(path, opened | {"name": "Week 2", "staff_may_enter": "on"}).status_code == 302
    edited = fresh(template)
    assert (edited.name, edited.description, edited.revision) == ("Week 2", "By a colleague", 1)
    assert (edited.variables, edited.staff_may_enter) == (template.variables, True)
    assert "Another template is called “Lab”" in Page(submit(browser, path, name="lab"))
    assert "Line 2: PATH cannot be set" in Page(submit(browser, path, variables="A=1\nPATH=/bin"))


def test_a_groups_template_takes_only_volumes_that_all_can_mount(course, world):
    volume, api = course.of_group(), world.api(course.lead)
    assert "First share it" in api.patch(course.url, {"volumes": [volume.pk]}).text
    course.share(volume)
    assert api.patch(course.url, {"volumes": [volume.pk]}).json()["volumes"] == [volume.pk]
    volume.shares.all().delete()
    assert state(course.open()) == "running"
    assert "no longer shared" in visit(world.signed_in(course.lead), course.template.get_absolute_url())


def test_a_researchers_own_template_is_theirs_alone(course, world):
    api, body = world.api(course.student), {"name": "Mine", "gpu": {"share": 0.5}, "variables": {"A": "1"}}
    assert api.post("/api/v1/templates", body | {"shared": True}).status_code == 403
    assert api.post("/api/v1/templates", body | {"staff_may_enter": True}).status_code == 400
    url = f"/api/v1/templates/{api.post('/api/v1/templates', body).json()['id']}"
    assert api.post(f"{url}/open").json()["has_own_variables"]
    assert world.api(course.lead).get(url).status_code == 404
    assert world.api(world.admin).patch(url, {"setup_command": "env"}).status_code == 403
    assert not AuditEntry.objects.filter(action="template.create", target="Mine").exclude(group_id="").exists()


def test_a_held_member_runs_nothing_but_the_templates_session_at_its_size(course, world):
    earlier = world.start(course.student, share=0.25)
    rival = world.start(world.person("rival"), count=1)
    queued = world.create(other := world.person("other"), count=1)
    hold(course)
    session = world.ask("pause", course.open())
    world.ask("pause", rival)
    assert (state(earlier), fresh(queued).runs.count()) == ("running", 0)
    assert "only in sessions from the group's templates" in fresh(queued).reason

    api, job, larger = world.api(course.student), {"command": ["true"]}, {"gpu": {"share": 0.5}}
    assert error_of(api.post(f"/api/v1/sessions/{earlier.pk}/restart")) == "held_to_templates"
    world.ask("pause", earlier)
    for path, body in [
        ("sessions", {"name": "Lab", "gpu": {"share": 0.25}}),
        (f"sessions/{earlier.pk}/resume", {}),
        (f"sessions/{session.pk}/resume", larger),
        ("jobs", job),
        ("jobs", job | {"session": earlier.pk}),
        ("jobs", job | {"session": session.pk} | larger),
        ("sweeps", job | {"array": "1-3"}),
    ]:
        assert error_of(api.post(f"/api/v1/{path}", body)) == "held_to_templates", (path, body)
    assert api.post("/api/v1/templates", {"name": "Mine"}).status_code == 403
    assert api.post(f"/api/v1/sessions/{session.pk}/resume", {"gpu": None}).status_code == 200
    world.settle()
    world.ask("pause", session)
    assert course.open().gpu_milli == 250
    world.ask("pause", session)
    assert api.post("/api/v1/jobs", job | {"session": session.pk}).status_code == 201

    page = visit(world.signed_in(other), "/sessions/new/")
    assert (course.link in page.values_of("href"), "Start session" in page) == (True, False)
    world.start(course.lead, share=0.5)
    hold(course, False)
    assert state(world.ask("resume", earlier)) == "running"


def test_a_copy_has_the_files_and_no_sessions_and_goes_with_its_group(course, world):
    course.hand_out({"lab.py": "one"})
    course.share(volume := course.of_group())
    course.edit(volumes=[volume], staff_may_collect=True)
    session, group = course.open(), world.new_group("Next term", world.organization)
    twin, unused = (templates.copy_to(course.template, each, actor=None) for each in (group, world.new_group("None")))
    assert (twin.staff_may_collect, twin.volumes.count(), twin.sessions.count()) == (True, 0, 0)

    templates.delete(course.template, actor=course.lead)
    people.delete_group(unused.group, actor=None)
    assert (list(SessionTemplate.objects.all()), state(session)) == ([twin], "running")
    Membership.objects.create(user=course.student, group=group)
    again = opening.start_for(twin, course.student, actor=course.student)
    course.catch_up()
    assert course.files_in(again) == {"lab.py": "one"}


def test_lists_cost_the_same_with_more_templates(course, world):
    def costs():
        return [count_queries(browser, "/"), count_queries(api, "/api/v1/templates")]

    browser, api = world.signed_in(course.student), world.api(course.student)
    costs()
    before = costs()
    for name in "ABC":
        templates.create(world.group, course.size, actor=course.lead, name=name)
    assert costs() == before
