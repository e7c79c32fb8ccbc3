"""Telling people, once for each fall, that their credit will not last long."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import F, OuterRef, Q, Subquery
from django.urls import reverse

from apps.core.amounts import format_credits
from apps.core.tasks import for_each
from apps.core.wording import format_duration
from apps.credits import holdings
from apps.credits.models import Wallet
from apps.credits.models.ledger import WalletQuerySet
from apps.credits.purses import SYSTEM, Funds
from apps.notifications.models import Topic
from apps.notifications.services import notify
from apps.sessions.burn import Burn, first_to_run_out
from apps.sessions.models import Run
from apps.sessions.pricing import HOUR

LOW_WHEN_LEFT = timedelta(hours=4)
_MINUTE = timedelta(minutes=1)
_LONGEST_FORECAST_HOURS = 366 * 24


@dataclass(frozen=True)
class Forecast:
    """For the sessions that will run out first or, with none running, for the group of the latest."""

    left_micros: int
    hourly_micros: int

    @property
    def time_left(self) -> timedelta | None:
        """None if nothing is being spent, or if it lasts over a year."""
        lasts_long = self.left_micros >= self.hourly_micros * _LONGEST_FORECAST_HOURS
        return None if lasts_long else HOUR * (self.left_micros / self.hourly_micros)

    @property
    def is_low(self) -> bool:
        return self.time_left is not None and self.time_left < LOW_WHEN_LEFT


def forecast_of(wallet: Wallet) -> Forecast:
    return _forecasts(Wallet.objects.filter(pk=wallet.pk))[wallet]


def announce_all() -> None:
    in_use = Q(pk__in=Run.objects.unsettled().values("wallet"))
    forecasts = _forecasts(Wallet.objects.filter(in_use | Q(balance_micros__gt=F("low_mark_micros"))))
    for_each([w.pk for w, forecast in forecasts.items() if _next_mark(w, forecast) != w.low_mark_micros], _review)


def _forecasts(wallets: WalletQuerySet) -> dict[Wallet, Forecast]:
    runs: defaultdict[str, defaultdict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    unsettled = Run.objects.unsettled().filter(wallet__in=wallets).select_related("session")
    for run in unsettled.only("wallet", "posted_until", "session__group", *Run.COST_COLUMNS):
        runs[run.wallet_id][run.session.group_id].append(run)
    latest_group = Run.objects.filter(wallet=OuterRef("pk")).values("session__group")[:1]
    found = list(wallets)
    latest = dict(wallets.values_list("pk", Subquery(latest_group))) if found else {}
    funds = holdings.funds_of(found)
    return {each: _forecast(funds[each.pk], runs[each.pk].items(), latest.get(each.pk)) for each in found}


def _forecast(funds: Funds, runs: Collection[tuple[str, list[Run]]], latest_group_id: str | None) -> Forecast:
    left, hourly = first_to_run_out(funds, {group_id: Burn.of(its_runs) for group_id, its_runs in runs})
    return Forecast(left if hourly else left + funds.given_for(latest_group_id or SYSTEM), hourly)


def _next_mark(wallet: Wallet, forecast: Forecast) -> int | None:
    """A fall is over when the credit is back above its mark, or when it lasts twice as long as counts as low."""
    low_micros, mark = forecast.hourly_micros * (LOW_WHEN_LEFT // HOUR), wallet.low_mark_micros
    if forecast.is_low:
        return low_micros if mark is None else mark
    return None if mark is None or forecast.left_micros > mark or 0 < 2 * low_micros < forecast.left_micros else mark


@transaction.atomic
def _review(wallet_id: str) -> None:
    wallet = Wallet.objects.locked().get(pk=wallet_id)
    forecast, was_told = forecast_of(wallet), wallet.low_mark_micros is not None
    wallet.low_mark_micros = _next_mark(wallet, forecast)
    wallet.save(update_fields=["low_mark_micros"])
    if wallet.owner and forecast.is_low and not was_told:
        lasts = format_duration((forecast.time_left or timedelta()) // _MINUTE * _MINUTE)
        body = (
            f"Sessions that cost {format_credits(forecast.hourly_micros)} credits an hour pause when the credit that "
            "they can use runs out. You can ask for more on your wallet's page."
        )
        notify(wallet.owner, f"Your credit will last about {lasts}", body, path=reverse("wallet"), topic=Topic.CREDITS)
