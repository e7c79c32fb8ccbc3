"""Charging for volumes. A whole calendar month costs exactly the size times the price, however it is cut up."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.accounts.models import WORKING_ROLES, Group, Membership
from apps.accounts.scopes import admins_of
from apps.core.amounts import format_credits
from apps.core.months import Month
from apps.core.suspension import is_suspended
from apps.core.tasks import for_each
from apps.core.wording import format_moment
from apps.credits import holdings
from apps.credits import services as credits
from apps.credits.errors import OverBudget
from apps.credits.models import Budget, Wallet
from apps.storage.models import Volume
from apps.storage.services import notices

POST_EVERY = timedelta(days=1)
NOTICE_OF_A_RISE = timedelta(days=7)
_TICK = timedelta(microseconds=1)
_DAYS_IN_A_SHORT_MONTH = 28
_RENT_COLUMNS = ["rent_until", "rent_remainder", "monthly_rate_micros", "charged_micros", "written_off_micros"]
_RENT_COLUMNS += ["next_rate_micros", "next_rate_from", "rent_is_waived"]


def charge_due() -> None:
    """Each day, at the end of a month, when the price has changed, and when an owner has left or come back."""
    is_priced = Q(monthly_rate_micros__gt=0) | Q(next_rate_micros__gt=0) | Q(storage_class__monthly_rate_micros__gt=0)
    working = Membership.objects.filter(
        user=OuterRef("owner"), user__is_active=True, group=OuterRef("group"), role__in=WORKING_ROLES
    )
    rented = Volume.objects.live().without_caches().filter(is_priced, group__archived_at=None)
    has_moved = set(rented.filter(owner__isnull=False, rent_is_waived=Exists(working)).values_list("pk", flat=True))
    volumes = rented.select_related("group__organization", "storage_class").iterator()
    for_each((volume.pk for volume in volumes if volume.pk in has_moved or _is_due(volume)), _charge)


def end_all(volumes: QuerySet[Volume]) -> None:
    """Charge up to now, and never again. The caller holds the fleet lock, and goes on to archive their group."""
    for volume in volumes.select_for_update(of=["self"], no_key=True):
        settle(volume)
    volumes.update(rent_is_waived=True, is_unpaid=False, next_rate_micros=None, next_rate_from=None)


def settle(volume: Volume) -> None:
    """Charge a locked volume up to now, and follow its class's price. What cannot be paid is written off."""
    if volume.group is None or volume.storage_class is None or volume.is_cache or volume.group.archived_at:
        return
    now, was_unpaid, was_waived = timezone.now(), volume.is_unpaid, volume.rent_is_waived
    is_out_of_reach = volume.owner is not None and not volume.owner.may_work_in(volume.group)
    # Rent is waived until a restore is confirmed, and from the last posting before its owner left.
    if is_suspended() or is_out_of_reach or was_waived:
        volume.rent_until, volume.rent_remainder = now, 0
    _take_up_rise(volume)
    while volume.rent_until < now:
        _post(volume, volume.group, now)
        _take_up_rise(volume)
    volume.rent_is_waived = is_out_of_reach
    _follow_price(volume, volume.group, volume.storage_class.monthly_rate_micros)
    volume.is_unpaid &= volume.monthly_cost_micros > 0
    volume.save(update_fields=[*_RENT_COLUMNS, "is_unpaid"])
    if volume.is_unpaid and not was_unpaid:
        notices.tell_managers(
            volume,
            "could not be paid for",
            "Its files are kept. Priced volumes cannot be made or grown without credit.",
        )
    if is_out_of_reach != was_waived and (volume.monthly_rate_micros or volume.next_rate_micros):
        _tell_of_waiver(volume, volume.group)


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
    has_new_price = (volume.next_rate_micros or volume.monthly_rate_micros) != volume.storage_class.monthly_rate_micros
    return has_new_price or timezone.now() >= min(volume.rent_until + POST_EVERY, month_end)


@transaction.atomic
def _charge(volume_id: str) -> None:
    if volume := Volume.objects.live().with_related().locked().filter(pk=volume_id).first():
        settle(volume)


def _take_up_rise(volume: Volume) -> None:
    if volume.next_rate_micros and volume.next_rate_from and volume.next_rate_from <= volume.rent_until:
        volume.monthly_rate_micros = volume.next_rate_micros
        volume.next_rate_micros = volume.next_rate_from = None


def _follow_price(volume: Volume, group: Group, rate_micros: int) -> None:
    """A fall counts at once. A rise is announced, and waits for the first month that leaves time to move out."""
    if rate_micros <= volume.monthly_rate_micros:
        if volume.next_rate_micros:
            notices.tell_managers(volume, "will not cost more", "The announced rise in its rent is called off.")
        volume.monthly_rate_micros, volume.next_rate_micros, volume.next_rate_from = rate_micros, None, None
    elif rate_micros != volume.next_rate_micros:
        if volume.next_rate_from is None or rate_micros > (volume.next_rate_micros or 0):
            volume.next_rate_from = Month.of(timezone.now() + NOTICE_OF_A_RISE, group.zone).end(group.zone)
        volume.next_rate_micros = rate_micros
        new, old = (format_credits(rate * (volume.size_gib or 0)) for rate in (rate_micros, volume.monthly_rate_micros))
        begins = format_moment(volume.next_rate_from, notices.zone_of(volume))
        details = (
            f"From {begins} its rent is {new} credits a month, in place of {old}. "
            "Delete it before then if you do not want to pay that."
        )
        notices.tell_managers(volume, "will cost more", details)


def _tell_of_waiver(volume: Volume, group: Group) -> None:
    if volume.rent_is_waived:
        details = f"{volume.owner} can no longer mount it in {group}. Its files are kept until it is deleted."
        notices.tell(
            list({*notices.managers_of(volume), *admins_of(group)}), volume, "is no longer charged for", details
        )
    else:
        cost = format_credits(volume.monthly_cost_micros)
        notices.tell_managers(
            volume, "is charged for again", f"You are back in {group}. It costs {cost} credits a month."
        )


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
