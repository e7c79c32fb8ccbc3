from functools import partial

import pytest

from apps.credits import services as credits
from apps.people.imports.plan import Target
from apps.people.imports.rows import Choices, Roster, Row
from apps.people.models import Invitation
from apps.people.services import imports, invitations, uploads
from tests.support.races import succeeded
from tests.support.world import fresh, micros

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


def test_an_invitation_accepted_from_several_browsers_at_once_lets_one_in(world, lead):
    invitation = invitations.invite(Invitation(email="new@example.org", group=world.group), actor=lead)
    tries = (partial(invitations.accept, invitation, signed_in=None, name=word, password=word) for word in "abcd")
    assert succeeded(*tries) == 1
    person = world.group.memberships.get(user__email="new@example.org").user
    assert person.check_password(person.name)


def test_one_file_imported_several_times_at_once_pays_once(world, lead):
    credits.grant([credits.wallet_of(world.group)], micros(100), actor=None)
    rows = [Row(number, f"s{number}@example.org", credits_micros=micros(10)) for number in range(3)]
    reading = uploads.Reading(b"", Choices(), Roster(rows))
    kept = [uploads.keep("a.csv", reading, Target(world.group, lead)) for _ in range(2)]
    assert succeeded(*(partial(uploads.apply, upload, actor=lead) for upload in kept * 2)) == 4
    assert credits.wallet_of(world.group).balance_micros == micros(70)
    assert Invitation.objects.count() == 3
    assert sum(uploads.report_of(fresh(upload), lead).counts["added"] for upload in kept) == 3
    world.assert_sound()


def test_an_invitation_with_credit_accepted_several_times_at_once_pays_once(world, lead):
    credits.grant([credits.wallet_of(world.group)], micros(100), actor=None)
    outsider = world.person("outsider", role=None, balance=0)
    imports.run([Row(2, outsider.email, credits_micros=micros(10))], Target(world.group, lead))
    accept = partial(invitations.accept, Invitation.objects.get(), signed_in=outsider)
    assert succeeded(accept, accept, accept, accept) == 1
    assert credits.wallet_of(world.group).balance_micros == micros(90)
