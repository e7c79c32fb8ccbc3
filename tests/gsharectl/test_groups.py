import pytest

from apps.accounts.models import Membership
from gsharectl.errors import Exit

pytestmark = pytest.mark.embedded


def test_with_several_groups_it_says_how_to_choose_and_the_choice_lasts(ctl, world, alice):
    Membership.objects.create(user=alice, group=(speech := world.new_group("Speech")))
    asked = ctl("start x")
    assert asked.status == Exit.REFUSED
    assert all(words in asked.err for words in ["Vision", "Speech", "Add --group"])
    ctl("start x --group Speech")
    assert ctl("start y --json").json["group"] == speech.pk


def test_a_group_of_ones_own_has_a_name_before_it_exists(ctl, alice):
    ctl("start x")
    alice.memberships.all().delete()
    assert ctl("start y --group own --json").json["group"] == alice.working_groups().get(personal_for=alice).pk
