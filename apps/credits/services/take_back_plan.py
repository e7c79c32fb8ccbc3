"""What taking credit back would do."""

from collections.abc import Collection
from dataclasses import dataclass

from apps.accounts.scopes import Scope
from apps.core.amounts import format_credits
from apps.core.plans import Consequence, loss, remark
from apps.core.wording import counted, listed
from apps.credits import levels


@dataclass(frozen=True)
class TakeBack:
    scope: Scope
    holders: list[str]
    most_micros: int  # What is on hold stays.

    @property
    def consequences(self) -> list[Consequence]:
        if not self.holders:
            return [remark(f"None of them has any credit from {self.scope} left.")]
        return [
            loss(
                f"Up to {format_credits(self.most_micros)} credits go back to {self.scope}.",
                f"They come from {counted(len(self.holders), 'wallet')}: {listed(self.holders, 20)}.",
            ),
            remark("A running session whose owner has no other credit pauses within 15 minutes."),
        ]


def plan_take_back(scope: Scope, chosen: Collection[str] | None, amount_micros: int | None) -> TakeBack:
    recipients = levels.choose(levels.recipients_of(scope), chosen, problem=f"These have no credit from {scope}")
    holders = [each for each in recipients if each.left_micros]
    most = sum(min(each.left_micros, amount_micros or each.left_micros) for each in holders)
    return TakeBack(scope, list(map(str, holders)), most)
