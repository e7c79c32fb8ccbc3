"""Charging for volumes. A whole calendar month costs exactly the size times the price, however it is cut up."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import Group
from apps.core.months import Month
from apps.core.suspension import is_suspended
from apps.core.tasks import for_each
from apps.credits import holdings
from apps.credits import services as credits
from apps.credits.errors import OverBudget
from apps.credits.models import Budget, Wallet
from apps.storage.models import Volume
from apps.storage.services import notices

POST_EVERY = timedelta(days=1)
_TICK = timedelta(microseconds=1)
_DAYS_IN_A_SHORT_MONTH = 28
_RENT_COLUMNS = ["rent_until", "rent_remainder", "monthly_rate_micros", "charged_micros", "written_off_micros"]


def charge_due() -> None:
    """Each day, at the end of a month, and when the price has changed."""
    rented = Volume.objects.live().filter(Q(monthly_rate_micros__gt=0) | Q(storage_class__monthly_rate_micros__gt=0))
    volumes = rented.select_related("group__organization", "storage_class").iterator()
    for_each((volume.pk for volume in volumes if _is_due(volume)), _charge)


def settle(volume: Volume) -> None:
    """Charge a locked volume up to now, and take up its class's price. What cannot be paid is written off."""
    if volume.group is None or volume.storage_class is None:
        return
    now, was_unpaid = timezone.now(), volume.is_unpaid
    if is_suspended():  # Rent is waived until a restore is confirmed.
        volume.rent_until, volume.rent_remainder = now, 0
    while volume.rent_until < now:
        _post(volume, volume.group, now)
    volume.monthly_rate_micros = volume.storage_class.monthly_rate_micros
    volume.is_unpaid &= volume.monthly_rate_micros > 0
    volume.save(update_fields=[*_RENT_COLUMNS, "is_unpaid"])
    if volume.is_unpaid and not was_unpaid:
        notices.tell_managers(
            volume,
            "could not be paid for",
            "Its files are kept. Priced volumes cannot be made or grown without credit.",
        )


def check_affordable(volume: Volume, group: Group, size_gib: int) -> None:
    if not (needed := -(-volume.monthly_rate_micros * size_gib // _DAYS_IN_A_SHORT_MONTH)):
        return
    for scope_id, left_micros in Budget.objects.blocking().over(group).left_by_scope().items():
        if left_micros < needed:
            # Without figures: an organization's are not for the people of one of its groups.
            whose = group if scope_id == group.pk else f"the organization of {group}"
            raise OverBudget(
                f"This month's budget for {whose} has less left than a day's rent. Ask an admin to raise it.",
                scope=scope_id,
            )
    if (available := holdings.available_for(_wallet(volume), group.pk)) < needed:
        raise credits.InsufficientCredit("A day's rent", needed_micros=needed, available_micros=available)


def _is_due(volume: Volume) -> bool:
    if volume.group is None or volume.storage_class is None:
        return False
    _, month_end = _month_of(volume, volume.group)
    has_new_price = volume.monthly_rate_micros != volume.storage_class.monthly_rate_micros
    return has_new_price or timezone.now() >= min(volume.rent_until + POST_EVERY, month_end)


@transaction.atomic
def _charge(volume_id: str) -> None:
    if volume := Volume.objects.live().with_related().locked().filter(pk=volume_id).first():
        settle(volume)


def _post(volume: Volume, group: Group, now: datetime) -> None:
    """Up to now or the end of the month. Carrying the remainder makes each posting the running total, rounded down."""
    month_start, month_end = _month_of(volume, group)
    start, end = volume.rent_until, min(now, month_end)
    accrued = volume.rent_remainder + volume.monthly_cost_micros * ((end - start) // _TICK)
    owed, remainder = divmod(accrued, (month_end - month_start) // _TICK)
    volume.rent_until, volume.rent_remainder = end, 0 if end == month_end else remainder
    if owed:
        note = f"Volume “{volume}”, {volume.size_gib} GiB"
        paid = credits.charge_rent(
            _wallet(volume).pk, volume.pk, owed, group_id=group.pk, note=note, start=start, end=end
        )
        volume.charged_micros += paid
        volume.written_off_micros += owed - paid
        volume.is_unpaid = paid < owed


def _month_of(volume: Volume, group: Group) -> tuple[datetime, datetime]:
    month = Month.of(volume.rent_until, group.zone)
    return month.start(group.zone), month.end(group.zone)


def _wallet(volume: Volume) -> Wallet:
    if (payer := volume.owner or volume.group) is None:
        raise ValueError("Nobody pays for a registered volume.")
    return credits.wallet_of(payer)
