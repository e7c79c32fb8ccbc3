from http import HTTPStatus

from apps.core.amounts import credits_decimal, format_credits, format_rough_credits
from apps.core.errors import Refusal


class InsufficientCredit(Refusal):
    code = "insufficient_credit"
    status = HTTPStatus.PAYMENT_REQUIRED

    def __init__(self, purpose: str, *, needed_micros: int, available_micros: int, advice: str = "") -> None:
        super().__init__(
            f"{purpose} takes {format_credits(needed_micros)} credits, "
            f"but only {format_rough_credits(available_micros)} are available. {advice}".rstrip(),
            needed=credits_decimal(needed_micros),
            available=credits_decimal(available_micros),
        )


class OverBudget(Refusal):
    code = "over_budget"
    status = HTTPStatus.PAYMENT_REQUIRED
