"""Telling people, once for each fall, that their credit will not last long."""

from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.db.models import F
from django.urls import reverse

from apps.core.amounts import format_credits
from apps.core.tasks import for_each
from apps.core.wording import format_duration
from apps.credits.models import Wallet
from apps.notifications.models import Topic
from apps.notifications.services import notify
from apps.sessions.burn import Burn
from apps.sessions.models import Run
from apps.sessions.pricing import HOUR

LOW_WHEN_LEFT = timedelta(hours=4)
_MINUTE = timedelta(minutes=1)


def burn_of(wallet: Wallet) -> Burn:
    return Burn.of(wallet.runs.unsettled().defer("log_tail"))


def is_low(wallet: Wallet, burn: Burn) -> bool:
    time_left = burn.time_left(wallet.balance_micros)
    return time_left is not None and time_left < LOW_WHEN_LEFT


def announce_all() -> None:
    runs: defaultdict[Wallet, list[Run]] = defaultdict(list)
    for run in Run.objects.unsettled().select_related("wallet").defer("log_tail"):
        runs[run.wallet].append(run)
    wallets = {*runs, *Wallet.objects.filter(balance_micros__gt=F("low_mark_micros"))}
    for_each([w.pk for w in wallets if _next_mark(w, Burn.of(runs[w])) != w.low_mark_micros], _review)


def _next_mark(wallet: Wallet, burn: Burn) -> int | None:
    """A fall is over when the balance is back above its mark, or when it lasts twice as long as counts as low."""
    low_micros, mark = burn.hourly_micros * (LOW_WHEN_LEFT // HOUR), wallet.low_mark_micros
    if is_low(wallet, burn):
        return low_micros if mark is None else mark
    left = wallet.balance_micros - burn.unposted_micros
    return None if mark is None or left > mark or 0 < 2 * low_micros < left else mark


@transaction.atomic
def _review(wallet_id: str) -> None:
    wallet = Wallet.objects.locked().get(pk=wallet_id)
    burn, was_told = burn_of(wallet), wallet.low_mark_micros is not None
    wallet.low_mark_micros = _next_mark(wallet, burn)
    wallet.save(update_fields=["low_mark_micros"])
    if wallet.owner and is_low(wallet, burn) and not was_told:
        lasts = format_duration((burn.time_left(wallet.balance_micros) or timedelta()) // _MINUTE * _MINUTE)
        body = (
            f"Your running sessions cost {format_credits(burn.hourly_micros)} credits an hour, and pause when your "
            "credit runs out. You can ask for more on your wallet's page."
        )
        notify(wallet.owner, f"Your credit will last about {lasts}", body, path=reverse("wallet"), topic=Topic.CREDITS)
