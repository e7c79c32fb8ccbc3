import re
from pathlib import Path

import pytest

from apps.core.amounts import credits_decimal, format_credits, format_rough_credits
from gsharectl.output import money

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


@pytest.mark.parametrize(
    ("micros", "rough"),
    [
        *((99_685_901, "99.68"), (999_999, "0.99"), (10_000, "0.01"), (9_999, "0.0099"), (278, "0.00027")),
        *((1, "0.000001"), (5_000, "0.005"), (0, "0.00"), (-1_001_000, "-1.01"), (-278, "-0.00028")),
    ],
)
def test_a_rough_amount_is_never_more_and_never_nothing_on_pages_and_the_command_line(micros, rough):
    assert format_rough_credits(micros) == money(credits_decimal(micros)) == rough


def test_only_statements_spell_balances_and_costs_exactly():
    exact = re.compile(r"\b(balance|available|held|left|cost)_micros\|credits")
    pages = (Path(__file__).parents[2] / "templates").rglob("*.html")
    assert [page.name for page in pages if exact.search(page.read_text("utf-8"))] == ["run_cost_cells.html"]
