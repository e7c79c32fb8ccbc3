import pytest

from apps.core.amounts import credits_decimal, format_credits

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("micros", "for_programs", "for_people"),
    [
        (0, "0.000000", "0.00"),
        (1, "0.000001", "0.000001"),
        (-278, "-0.000278", "-0.000278"),
        (1_200_500_000, "1200.500000", "1,200.50"),
        (99_999_999_999_999_999, "99999999999.999999", "99,999,999,999.999999"),
    ],
)
def test_an_amount_is_never_rounded(micros, for_programs, for_people):
    assert (credits_decimal(micros), format_credits(micros)) == (for_programs, for_people)
