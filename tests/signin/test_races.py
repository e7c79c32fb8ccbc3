import pytest

from apps.accounts.models import Membership
from apps.signin.claims import Claims
from apps.signin.models import ClaimMapping, Identity
from apps.signin.services import identities
from tests.signin.steps import CODE, enrol, is_signed_in, sign_in
from tests.support.races import at_once

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


def test_first_sign_ins_at_once_make_one_account_with_one_membership(world):
    ClaimMapping.objects.create(value="students", group=world.group)
    claims = Claims("https://id.example.org", "1", "student@example.org", True, "", frozenset(["students"]))
    people = at_once(*[lambda: identities.admit(claims)] * 5)
    assert people == [Identity.objects.get().user] * 5
    assert Membership.objects.get().user == people[0]


@pytest.mark.parametrize("kind", ["app", "recovery"])
def test_a_code_sent_from_several_browsers_at_once_lets_one_in(world, alice, kind):
    phone = enrol(world, sign_in(alice))
    code = phone.code() if kind == "app" else phone.recovery_codes[0]
    browsers = [sign_in(alice) for _ in range(3)]
    at_once(*(lambda browser=browser: browser.post(CODE, {"code": code}) for browser in browsers))
    assert sum(map(is_signed_in, browsers)) == 1
