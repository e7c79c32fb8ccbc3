"""The link on a course page, as a student meets it."""

import json

import pytest
from django.test import Client

from apps.accounts.models import Membership, Role, User
from apps.personal.services.variables import set_variable
from apps.runtimes import setup_script
from apps.runtimes.jupyter_script import SETUP_VARIABLE
from apps.sessions.models import Session
from apps.sessions.services import lifecycle
from apps.sessions.session_templates.models import TemplateSession
from apps.sessions.session_templates.services import opening
from tests.pages.reading import Page, submit, visit
from tests.support.world import PASSWORD, fresh, state

pytestmark = pytest.mark.embedded


def leads_in(response):
    return "url=http" in response.get("Refresh", "")


def test_one_click_starts_a_session_and_the_link_then_leads_straight_into_it(course, world):
    course.hand_out({"lab.ipynb": "{}"})
    browser = Client()
    sign_in = browser.get(course.link)["Location"]
    page = Page(browser.post(sign_in, {"login": course.student.email, "password": PASSWORD}, follow=True))
    assert "1.00 credits/h" in page
    assert "Staff cannot enter the session" in page
    assert not Session.objects.exists()

    answers = page.answers
    browser.post(course.link, answers)
    assert "You pay nothing until it is ready" in Page(browser.post(course.link, answers, follow=True))
    world.settle()
    assert "Copying the starter files" in visit(browser, course.link)
    course.catch_up()

    assert course.files_in(Session.objects.get()) == {"lab.ipynb": "{}"}
    assert browser.get(course.link, headers={"HX-Request": "true"})["HX-Redirect"] == course.link
    assert leads_in(browser.get(course.link))
    assert not leads_in(browser.get(course.link, headers={"Sec-Fetch-Dest": "image"}))


def test_a_password_that_must_be_replaced_does_not_lose_the_link(course, world):
    User.objects.filter(pk=course.student.pk).update(must_change_password=True)
    browser = world.signed_in(course.student)
    new = {"oldpassword": PASSWORD, "password1": "another long phrase", "password2": "another long phrase"}
    assert submit(browser, browser.get(course.link)["Location"], **new)["Location"] == course.link


@pytest.mark.parametrize("verb", ["pause", "terminate"])
def test_only_the_button_brings_the_same_session_back(course, world, verb):
    session, browser = world.ask(verb, course.open()), world.signed_in(course.student)
    page = visit(browser, course.link)
    world.settle()
    assert state(session) == f"{verb}d"

    browser.post(course.link, page.answers)
    world.settle()
    assert (Session.objects.get(), state(session)) == (session, "running")


def test_a_terminated_session_gives_way_to_a_new_one_if_asked_or_once_its_files_are_gone(course, world):
    first = world.ask("terminate", course.open())
    second = world.ask("terminate", course.open(afresh=True))
    Session.objects.update(purge_due_at=None)
    third = course.open()
    assert len({first, second, third}) == 3
    assert course.open(afresh=True) == third == course.row().session


def test_a_parked_session_opens_as_it_is_and_a_queued_one_says_why_it_waits(course, world):
    world.park_here()
    session = world.park(course.open())
    assert leads_in(world.signed_in(course.student).get(course.link))
    assert state(course.open()) == "parked"

    world.ask("pause", session)
    world.start(world.person("rival"), count=2)
    queued = course.open()
    assert queued.state == "queued"
    assert queued.reason in visit(world.signed_in(course.student), course.link)


def test_whoever_cannot_start_is_told_how_to_go_on(course, world):
    stranger, guest = world.person("stranger", role=None), world.person("guest", role=Role.GUEST)
    hidden = visit(world.signed_in(stranger), course.link, 404)
    assert "add this address to the group" in hidden
    assert hidden.text == visit(world.signed_in(stranger), f"/t/tpl_{'0' * 26}/", 404).text
    assert "Ask its staff to make you a member" in visit(world.signed_in(guest), course.link, 403)

    browser = world.signed_in(world.person("broke", balance=0))
    assert "Ask for credits" in visit(browser, course.link)
    assert "Start and open" not in Page(browser.post(course.link, follow=True))
    assert not Session.objects.exists()


def test_a_term_holds_only_once_its_owner_has_seen_it_and_gone_on(course, world):
    course.open()
    browser = world.signed_in(course.student)
    course.edit(staff_may_collect=True)
    assert not TemplateSession.objects.collectable().exists()
    page = visit(browser, course.link)
    assert "Staff may collect files" in page

    course.edit(staff_may_enter=True)  # While the page is open.
    assert "Staff may enter" in Page(browser.post(course.link, page.answers, follow=True))
    assert not TemplateSession.objects.open_to_staff().exists()
    submit(browser, course.link)
    assert TemplateSession.objects.open_to_staff().collectable().exists()

    course.edit(staff_may_enter=False)
    course.edit(staff_may_enter=True)
    assert not TemplateSession.objects.open_to_staff().exists()
    Membership.objects.filter(user=course.student).delete()
    assert not TemplateSession.objects.collectable().exists()


def test_the_api_refuses_until_the_terms_are_accepted(course, world):
    course.edit(staff_may_enter=True)
    api = world.api(course.student)
    assert api.post(f"{course.url}/open").json()["error"]["code"] == "terms_not_seen"
    assert not Session.objects.exists()
    opened = api.post("/api/v1/templates/Lab/open", {"staff_may_enter": True}).json()
    assert api.post(f"{course.url}/open").json()["session"] == opened["session"]
    course.open(course.lead)
    assert [each["user"] for each in api.get(f"{course.url}/sessions").json()["results"]] == [course.student.pk]


def test_staff_can_start_a_session_but_agree_to_nothing_for_its_owner(course, world):
    course.edit(staff_may_enter=True)
    session = opening.session_for(course.template, course.student, actor=course.lead)
    assert state(session) == "paused"
    assert opening.start_for(course.template, course.student, actor=None) == session
    world.settle()
    assert (state(session), TemplateSession.objects.open_to_staff().exists()) == ("running", False)

    Membership.objects.filter(user=(unasked := world.person("unasked"))).update(awaits_consent=True)
    with pytest.raises(opening.NotJoined):
        opening.start_for(course.template, unasked, actor=course.lead)


def test_a_change_reaches_a_session_at_its_next_start_and_otherwise_its_own_size_stays(course, world):
    session, data = course.open(), course.of_group()
    course.share(data)
    course.edit(share=0.5, volumes=[data], variables={"WEEK": "2"})
    assert course.open().gpu_milli == 250

    world.ask("pause", session)
    assert "2.00 credits/h" in visit(world.signed_in(course.student), course.link)
    assert course.open().gpu_milli == 500
    spec = world.lab.created[-1]
    assert (spec.environment, [(each.volume_id, each.read_only) for each in spec.volumes]) == (
        {"WEEK": "2"},
        [(data.pk, True)],
    )

    lifecycle.resume(world.ask("pause", session), actor=course.student, size=course.size)
    world.settle()
    world.ask("pause", session)
    course.edit(name="Lab 2")
    assert course.open().gpu_milli == 250


def test_a_persons_own_variables_stay_out_of_the_staffs_reach_unless_they_ask(course, world):
    set_variable(course.student, name="HF_TOKEN", value="hf_very_secret")
    session = course.open()
    assert world.lab.created[-1].environment == {}
    world.ask("pause", session)
    submit(world.signed_in(course.student), course.link, own_variables="on")
    world.settle()
    assert world.lab.created[-1].environment == {"HF_TOKEN": "hf_very_secret"}


def test_deleting_the_template_does_not_bring_own_variables_to_what_the_staff_left(course, world):
    set_variable(course.student, name="HF_TOKEN", value="hf_very_secret")
    session = course.open()

    assert world.api(course.lead).delete(course.url).status_code == 204
    world.ask("restart", session)

    assert [spec.environment for spec in world.lab.created] == [{}, {}]


def test_a_failed_setup_is_shown_locks_nobody_out_and_is_run_until_it_succeeds(course, world):
    def end_setup(**ending):
        [pod] = world.lab.pods.values()
        pod.log = f"Jupyter is running.\n{setup_script.ENDED}{json.dumps(ending)}\n"
        course.catch_up()

    course.edit(setup_command="pip install numpyy")
    session, browser = course.open(), world.signed_in(course.student)
    assert "Running the setup command" in visit(browser, course.link)
    assert leads_in(browser.get(f"{course.link}?now"))

    end_setup(exit_code=1, output="No matching distribution")
    assert "No matching distribution" in visit(browser, course.link)
    assert "The setup command failed" in visit(browser, fresh(session).get_absolute_url())
    assert leads_in(browser.get(f"{course.link}?now"))
    assert world.api(course.lead).get(f"{course.url}/sessions").json()["results"][0]["setup_output"] == ""

    world.ask("restart", session)
    end_setup(exit_code=0, output="")
    assert leads_in(browser.get(course.link))
    world.ask("restart", session)
    course.edit(setup_command="pip install numpy")
    world.ask("restart", session)
    assert [SETUP_VARIABLE in spec.environment for spec in world.lab.created] == [True, True, False, True]


def test_waiting_pages_ask_less_often_as_more_of_the_class_wait(course, world):
    browser = world.signed_in(course.student)
    opening.open_under(course.template, course.student, opening.Terms())
    assert 'hx-trigger="every 2s' in browser.get(course.link).text

    for number in range(7):
        student = world.person(f"student{number}")
        opening.start_for(course.template, student, actor=student)
    assert 'hx-trigger="every 4s' in browser.get(course.link).text
