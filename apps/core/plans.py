"""What an action will do, as the service that will act works it out.

A service has a function `plan_…`, which writes nothing, refuses what the service would refuse, and returns a dataclass
of facts. The service calls it under its locks and carries that out. A confirmation calls it too, and shows its
`consequences`. A button is offered only if `obstacle` finds nothing in the way of the service's own check.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from apps.core.errors import Refusal


@dataclass(frozen=True)
class Consequence:
    icon: Literal["alert", "success", "info"]
    headline: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.headline} {self.detail}".strip()


class Plan(Protocol):
    @property
    def consequences(self) -> list[Consequence]: ...


def loss(headline: str, detail: str = "") -> Consequence:
    return Consequence("alert", headline, detail)


def comfort(headline: str, detail: str = "") -> Consequence:
    return Consequence("success", headline, detail)


def remark(detail: str) -> Consequence:
    return Consequence("info", "", detail)


def obstacle(check: Callable[[], object]) -> str:
    """Why the check refuses, or nothing."""
    try:
        check()
    except Refusal as refusal:
        return refusal.message
    return ""
