import pytest

pytestmark = pytest.mark.embedded


def test_only_this_week_marks_its_past_days_for_a_phone_to_leave_out(world, alice):
    browser = world.signed_in(alice)

    counts = [browser.get(f"/bookings/?week=2030-03-{day}").text.count('gone"') for day in ("03", "10", "11")]

    assert counts == [0, 6 * (24 + 1), 0]  # It is Sunday, and each day has a heading.
