"""Whether bookings may be made, and on which cards. Quotes and the real thing both ask here. Nothing is written."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from django.utils import timezone

from apps.catalog.models import Image
from apps.catalog.policies import strictest
from apps.core.amounts import format_milli, format_rough_credits
from apps.core.errors import Forbidden, LimitReached, Refusal
from apps.core.months import Month
from apps.core.wording import counted, format_duration, listed
from apps.credits import holdings
from apps.credits.errors import InsufficientCredit, OverBudget
from apps.credits.models import Budget
from apps.credits.services.wallets import peek
from apps.scheduling.bookings import Booked, Schedule, card_ids_of
from apps.scheduling.placement import Impossible, Placer
from apps.scheduling.slots import Finder
from apps.scheduling.snapshot import Machine, Request
from apps.sessions import admission
from apps.sessions.bookings import hardware, schedule, times
from apps.sessions.bookings.homes import Home, of_class
from apps.sessions.bookings.limits import MAX_BOOKINGS_PER_PERSON
from apps.sessions.bookings.models import Booking, BookingState
from apps.sessions.bookings.terms import Terms
from apps.sessions.capacity import Fleet
from apps.sessions.models import Session
from apps.sessions.orders import GpuOrder, NotOffered, Size
from apps.sessions.pricing import HOUR
from apps.sessions.session_templates.drafts import draft_for

HOLD_PURPOSE = "Holding the most that this can cost"


class SlotTaken(Refusal):
    code = "slot_taken"


class BookingLimit(Refusal):
    code = "booking_limit"


@dataclass(frozen=True)
class Search:
    """Where one person may book one size."""

    fleet: Fleet
    booking: Booking

    @property
    def request(self) -> Request:
        booking = self.booking
        gpu = GpuOrder((booking.offering,), booking.gpu_count, booking.gpu_memory_milli, booking.gpu_cores_milli)
        # It is for whichever image its sessions will have, and whichever nodes have just failed to take one.
        anywhere = Size(gpu, booking.preset, Image()).given_to(Session(owner=booking.owner, group=booking.group))
        lesson = booking.lesson_if_any
        session = draft_for(lesson.template, booking.owner) if lesson else booking.session or anywhere
        asked = self.fleet.request_of(session)
        clusters = asked.clusters & {booking.cluster_id} if booking.cluster_id else asked.clusters
        return Request(
            booking.cpu_millis,
            booking.memory_mib,
            clusters,
            booking.gpu,
            cuda_major=asked.cuda_major,
            node_names=asked.node_names,
            has_workspace=asked.has_workspace,
            entitlement=asked.entitlement,
            resources=tuple(sorted(booking.preset.resources.items())),
        )

    def finder(self, terms: Terms, *, also: Collection[str] = ()) -> Finder:
        """`also` are nodes that it has to know of, though it may not choose them."""
        node_ids = [machine.id for machine in self._machines]
        known, closing = schedule.load({*node_ids, *also}), hardware.closing_times()
        parking_notice = terms.parking_notice if self.booking.is_by_lead else terms.notice
        return Finder(known, node_ids, terms.notice, closing, parking_notice, self.homes)

    @cached_property
    def homes(self) -> Counter[Home]:
        """Of a class: where the newest workspace of each member can run, for as many members as it has seats."""
        if not self.booking.booked.is_for_a_class:
            return Counter()
        found = of_class(self.booking.group_id, self._machines)[: self.booking.seats]
        return Counter(home for home in found if 0 < len(home) < len(self._machines))

    @cached_property
    def _machines(self) -> list[Machine]:
        return Placer(self.fleet.machines.values()).eligible(self.request)


def admit(drafts: Sequence[Booking], fleet: Fleet) -> None:
    """Give each of these, which differ only in their times, its places, or raise a refusal."""
    first = drafts[0]
    terms, search = Terms.of(first.owner, first.group), Search(fleet, first)
    _check_entitled(first)
    if isinstance(decision := Placer(fleet.machines.values()).decide(search.request), Impossible):
        raise admission.NoSuchHardware(decision.reason)
    _check_size(first, terms)
    _check_extent(drafts, terms)
    _place(drafts, search.finder(terms), terms)
    _check_affordable(drafts)


def budget_is_spent(booking: Booking) -> bool:
    return any(left <= 0 for left in Budget.objects.over(booking.group).blocking().left_by_scope().values())


def _check_entitled(booking: Booking) -> None:
    owner, group = booking.owner, booking.group
    if not (owner.may_get_own_group() if group._state.adding else owner.may_work_in(group)):
        whose = "a group" if group._state.adding else group
        raise Forbidden(f"Only members of {whose} can book cards in it. Ask an admin to make you one.")
    if booking.cluster and not booking.cluster.is_open_to(owner):
        raise Forbidden(admission.why_closed(booking.cluster))
    for item in (booking.offering, booking.preset):
        if not item.enabled:
            raise NotOffered(f"The {item._meta.verbose_name} “{item}” is no longer offered.")


def _check_size(booking: Booking, terms: Terms) -> None:
    """Room that its people's quota would never let them use would only be charged for."""
    sessions = 1 if booking.is_shared else booking.seats
    quotas = {
        "running sessions": ("max_concurrent_sessions", sessions),
        "GPUs": ("max_gpu_milli", sessions * booking.gpu.total_milli),
        "CPUs": ("max_cpu_millis", sessions * booking.cpu_millis),
        "memory": ("max_memory_mib", sessions * booking.memory_mib),
    }
    for noun, (name, asked) in quotas.items():
        layer = strictest(terms.layers, name)
        if (limit := layer.bound(name)) is not None and asked > limit:
            raise admission.QuotaExceeded(
                f"Your limit for {noun} would not let you use all of this. Book less, or {layer.way_to_more}."
            )


def _check_extent(drafts: Sequence[Booking], terms: Terms) -> None:
    first, zone = drafts[0], drafts[0].group.zone
    if drafts[-1].starts_at > (latest := timezone.now() + terms.ahead):
        days = counted(terms.ahead.days, "day")
        message = f"You can book up to {days} ahead, which is until {times.format_time(latest, zone)}."
        raise BookingLimit(message, limit="days_ahead")
    leaving = first.owner.memberships.filter(group=first.group_id, expires_at__lt=drafts[-1].ends_at).first()
    if leaving and leaving.expires_at:
        message = (
            f"Your membership of {first.group} ends before that, on {times.format_time(leaving.expires_at, zone)}."
        )
        raise BookingLimit(message, limit="membership")
    if first.owner.bookings.standing().count() + len(drafts) > MAX_BOOKINGS_PER_PERSON:
        raise LimitReached(f"A person can have {MAX_BOOKINGS_PER_PERSON} bookings ahead. Cancel some first.")
    rows = Booking.objects.filter(group=first.group_id) if first.is_by_lead else first.owner.bookings.all()
    span = times.week_of(first.starts_at, zone).starts_at, times.week_of(drafts[-1].ends_at, zone).ends_at
    counting = [
        *rows.filter(is_by_lead=first.is_by_lead)
        .during(*span)
        .exclude(state=BookingState.FAILED)
        .select_related("group"),
        *drafts,
    ]
    for draft in drafts:
        if not draft.is_by_lead:
            _check_at_once(draft, counting, terms)
        week = times.week_of(draft.starts_at, zone)
        while week.starts_at < draft.ends_at:
            _check_week(draft, week, counting, terms)
            week = times.week_of(week.ends_at, zone)


def _check_at_once(draft: Booking, counting: list[Booking], terms: Terms) -> None:
    def peak_of(bookings: list[Booking]) -> int:
        starts = (each.starts_at for each in bookings if draft.starts_at <= each.starts_at < draft.ends_at)
        return max(sum(each.gpu_milli for each in bookings if each.starts_at <= at < each.kept_until) for at in starts)

    # Or several bookings, each within a group's limit, would keep its cards from everyone else.
    for layer in () if draft.is_by_lead else terms.layers[:-1]:
        own = [each for each in counting if layer.covers(each.group)]
        if (limit := layer.limits.max_gpu_milli) is not None and (most := peak_of(own)) > limit:
            raise BookingLimit(
                f"Your limit for GPUs{layer.where} is {format_milli(limit)}, and on {draft.slot} you would have "
                f"{format_milli(most)} booked. Book less, or {layer.way_to_more}.",
                limit="gpus",
            )
    if (most := peak_of(counting)) > terms.gpu_milli:
        raise BookingLimit(
            f"You can have {counted(format_milli(terms.gpu_milli), 'GPU')} booked at once, and on {draft.slot} "
            f"that would be {format_milli(most)}. A lead can book more for a whole group.",
            limit="gpus",
        )


def _check_week(draft: Booking, week: times.Slot, counting: list[Booking], terms: Terms) -> None:
    def within(booking: Booking) -> timedelta:
        return max(timedelta(), min(booking.kept_until, week.ends_at) - max(booking.starts_at, week.starts_at))

    for layer in terms.layers[-1:] if draft.is_by_lead else terms.layers:
        limit = terms.group_hours if draft.is_by_lead else layer.bound("max_booked_hours")
        hours = sum((each.card_time(within(each)) for each in counting if layer.covers(each.group)), timedelta()) / HOUR
        if limit is None or hours <= limit:
            continue
        who = f"The leads of {draft.group}" if draft.is_by_lead else "You"
        message = (
            f"{who} can book {limit} GPU-hours a week{layer.where}, and the week from "
            f"{times.format_day(week.starts_at, draft.group.zone)} would have {round(hours, 2):g}. "
            f"Book less, or {layer.way_to_more}."
            if limit
            else f"{who} cannot book cards{layer.where}, since {layer.who} turned that off."
        )
        raise BookingLimit(message, limit="group_hours" if draft.is_by_lead else "hours")


def _place(drafts: Sequence[Booking], finder: Finder, terms: Terms) -> None:
    taken, favourites = [], _cards_next_to(drafts[0].booked, finder.schedule)
    for draft in drafts:
        places = finder.places(draft.booked, favourites)
        if len(places) < draft.seats:
            taken.append(draft)
            continue
        draft.places = [[place.machine_id, list(place.card_ids)] for place in places]
        finder.schedule.add(draft.booked)
        # Workspaces may be tied to their node, so each week keeps to the cards of the one before.
        favourites = frozenset(card_ids_of(draft.booked.room))
    if taken:
        raise _slot_taken(taken, finder, terms, is_series=len(drafts) > 1)


def _cards_next_to(wish: Booked, known: Schedule) -> frozenset[str]:
    """Whoever books the next hour too wants to stay where they are."""
    own = (each for each in known.bookings if (each.owner, each.group) == (wish.owner, wish.group))
    touching = (each for each in own if wish.starts_at == each.ends_at or wish.ends_at == each.starts_at)
    return frozenset(card_id for each in touching for card_id in card_ids_of(each.room))


def _slot_taken(taken: list[Booking], finder: Finder, terms: Terms, *, is_series: bool) -> Refusal:
    """It says when there is room, and never whose booking or work is in the way."""
    first, zone = taken[0], taken[0].group.zone
    empty = Schedule(finder.schedule.machines.values(), [], [], finder.schedule.now)
    if (
        finder.machine_ids
        and (most := len(Finder(empty, finder.machine_ids, terms.notice).places(first.booked))) < first.seats
    ):
        return admission.NoSuchHardware(
            f"The nodes that you may use have room for {counted(most, 'seat')} of that size, with "
            f"the preset “{first.preset}”, even when nothing else is on them."
        )
    if len(replace(finder, notice=timedelta()).places(first.booked)) == first.seats:
        why = f"Running work is on the cards, and it gets {format_duration(terms.notice)} of notice"
        if finder.parking_notice < terms.notice:
            why += f", or {format_duration(finder.parking_notice)} if it can be parked"
    elif not finder.machine_ids or len(replace(finder, closing={}).places(first.booked)) == first.seats:
        why = "Nodes that it needs are out of service then"
    else:
        why = "Too little is free"
    days = [each.starts_at.astimezone(zone).date().isoformat() for each in taken]
    message = f"{why}, so {first.size_summary} cannot be booked for {first.slot}."
    if nearest := finder.nearest(first.booked, finder.schedule.now + terms.ahead):
        message += f" The nearest free slot is {times.format_slot(nearest.starts_at, nearest.ends_at, zone)}."
    if is_series:
        message += f" Nothing was booked. To book the other weeks, skip {listed(days)}."
    slot = nearest and {name: getattr(nearest, name).astimezone(zone).isoformat() for name in times.Slot._fields}
    return SlotTaken(message, nearest=slot, taken=days)


def _check_affordable(drafts: Sequence[Booking]) -> None:
    first, needed = drafts[0], sum(draft.full_hold_micros for draft in drafts)
    is_this_month = first.starts_at < Month.of(timezone.now(), first.group.zone).end(first.group.zone)
    if needed and is_this_month and budget_is_spent(first):
        raise OverBudget(f"This month's budget for {first.group} is used up. Ask an admin to raise it.")
    wallet = peek(first.owner)
    if (available := holdings.available_for(wallet, first.group_id)) < needed:
        bound = holdings.funds_of([wallet])[wallet.pk].bound_elsewhere(first.group_id)
        advice = (
            f"Your {format_rough_credits(bound)} from other groups pay only for work in those groups." if bound else ""
        )
        raise InsufficientCredit(HOLD_PURPOSE, needed_micros=needed, available_micros=available, advice=advice)
