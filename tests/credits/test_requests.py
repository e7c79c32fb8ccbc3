import pytest

from apps.accounts.models import Role
from apps.audit.models import AuditEntry
from tests.credits.helpers import act, balance, error, news

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def ask(world, user, group=None, **body):
    body = {"group": (group or world.group).pk, "amount": "20", "reason": "Thesis", **body}
    return world.api(user).post("/api/v1/credit-requests", body)


def answer(world, user, asked, verb, **body):
    return world.api(user).post(f"/api/v1/credit-requests/{asked.json()['id']}/{verb}", body)


def test_a_request_is_approved_once_and_both_sides_are_told(world, lead, student):
    asked = ask(world, student)
    assert error(ask(world, student))["code"] == "already_asked"
    assert answer(world, student, asked, "approve").status_code == 403

    approved = answer(world, lead, asked, "approve", amount="15", note="For now").json()

    assert (approved["state"], approved["granted"]) == ("approved", "15.000000")
    for user, verb in [(lead, "approve"), (lead, "decline"), (student, "withdraw")]:
        assert error(answer(world, user, asked, verb))["code"] == "already_closed"
    assert (balance(student), balance(world.group)) == (15, 85)
    assert news(lead) == ["student@example.org asks for 20.00 credits"]
    assert news(student) == ["Your request to Vision is approved with 15.00 credits, in place of the 20.00 asked for"]
    assert student.notifications.get().body == "15.00 credits were granted. For now"
    assert AuditEntry.objects.visible_to(lead).filter(action__startswith="credit_request.").count() == 2


@pytest.mark.parametrize(("verb", "state"), [("decline", "declined"), ("withdraw", "withdrawn")])
def test_a_request_that_is_closed_unpaid_makes_room_for_another(world, lead, student, verb, state):
    actor, other = (lead, student) if verb == "decline" else (student, lead)
    assert answer(world, actor, ask(world, student), verb).json()["state"] == state
    assert news(other, state)
    assert (balance(student), ask(world, student).status_code) == (0, 201)


def test_a_request_keeps_waiting_if_it_cannot_be_paid(world, lead, student):
    asked = ask(world, student, amount="101")
    assert answer(world, lead, asked, "approve").status_code == 402
    student.memberships.all().delete()
    assert "no longer a member" in error(answer(world, lead, asked, "approve", amount="1"))["message"]
    assert answer(world, lead, asked, "decline").status_code == 200


def test_a_lead_asks_the_organization_and_cannot_answer_for_it(world, lead, dean, student):
    act(world, world.admin, world.organization, "fund", amount="20")
    assert ask(world, student, for_group=True).status_code == 403
    asked = ask(world, lead, for_group=True)

    assert answer(world, lead, asked, "approve").status_code == 403
    assert answer(world, dean, asked, "approve").status_code == 200
    assert (balance(world.organization), balance(world.group)) == (0, 120)
    assert news(dean, "asks") == ["Vision asks for 20.00 credits"]


def test_a_group_without_an_organization_asks_the_system(world):
    club = world.new_group("Club")
    asked = ask(world, world.person("chair", role=Role.GROUP_ADMIN, group=club), club, for_group=True)
    answer(world, world.admin, asked, "approve")
    assert (balance(club), news(world.admin)) == (20, ["Club asks for 20.00 credits"])


def test_a_guest_cannot_ask(world):
    assert ask(world, world.person("guest", role=Role.GUEST)).status_code == 403


def test_approving_a_part_is_announced_and_booked_as_that(world, lead, student):
    body = {"group": world.group.pk, "amount": "50", "reason": "Thesis"}
    asked = world.api(student).post("/api/v1/credit-requests", body).json()

    world.api(lead).post(f"/api/v1/credit-requests/{asked['id']}/approve", {"amount": "20"})

    assert news(student) == ["Your request to Vision is approved with 20.00 credits, in place of the 50.00 asked for"]
    assert student.wallet.entries.get().transfer.note == "In answer to a request for 50.00"
