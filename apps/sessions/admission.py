"""Whether a session may run. Create, resume, restart and placement all ask here. Nothing is written."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Literal, NamedTuple

from apps.accounts.models import Archived
from apps.catalog import cuda
from apps.catalog.policies import Layer, strictest
from apps.catalog.services import own_images
from apps.core.amounts import format_memory, format_milli, format_rough_credits
from apps.core.errors import Barred, Forbidden, LimitReached, Refusal
from apps.core.limits import MAX_SESSIONS_PER_PERSON
from apps.core.wording import format_duration, format_moment
from apps.credits import holdings
from apps.credits.errors import OverBudget
from apps.credits.services import InsufficientCredit
from apps.credits.services.wallets import peek
from apps.fleet import local_sandbox
from apps.fleet.models import Cluster
from apps.scheduling.placement import Impossible, Place, Wait
from apps.sessions.allowances import Allowances, Use
from apps.sessions.bookings import claims
from apps.sessions.capacity import Fleet
from apps.sessions.models import Run, Session
from apps.sessions.orders import NotOffered
from apps.sessions.pricing import HOLD_WINDOW, Price
from apps.sessions.session_templates import holding
from apps.sessions.workspaces import storage_checks

HOLD_PURPOSE = f"Covering the first {format_duration(HOLD_WINDOW)}"
WORKSPACE_LOCKED = Wait("Waiting until its last run, whose node stopped answering, is confirmed gone.")

_LONGEST_WORTH_SAYING = timedelta(days=366)


class NoStanding(Barred):
    """It is the person's own session, but they may not work in its group or on its cluster."""


class NoSuchHardware(Refusal):
    code = "no_such_hardware"
    status = HTTPStatus.UNPROCESSABLE_ENTITY


class IncompatibleImage(Refusal):
    code = "incompatible_image"
    status = HTTPStatus.UNPROCESSABLE_ENTITY


class QuotaExceeded(Refusal):
    code = "quota_exceeded"


class QuotaInUse(QuotaExceeded):
    """It would fit once the person's other sessions stop."""


class _Quota(NamedTuple):
    layer: Layer
    name: str
    noun: str
    limit: int | None
    used: int
    asked: int
    spell: Callable[[int], str]


def admit(session: Session, fleet: Fleet, allowances: Allowances | None = None) -> Place | Wait:
    """Say where the session would start now, or why it would wait, or raise a refusal."""
    allowances = allowances or Allowances.for_one(session)
    _check_entitled(session, allowances)
    if allowances.is_held_to_templates(session):
        holding.check_size(session)
    decision = fleet.decide(session)
    if isinstance(decision, Impossible):
        raise NoSuchHardware(_why_nowhere(session, fleet) or decision.reason)
    if session._state.adding:
        _check_new_session(session, allowances.rules.layers_for(session.owner, session.group))
    _check_affordable(session, allowances)
    decision = fleet.full_disk.check(session) or decision
    return WORKSPACE_LOCKED if session.pk in allowances.with_hardware else decision


def check_person(session: Session, allowances: Allowances) -> None:
    """The part of `admit` that has nothing to do with hardware."""
    _check_entitled(session, allowances)
    _check_affordable(session, allowances)


def check_keepable(draft: Session) -> None:
    """For a session that is made without being started."""
    allowances = Allowances.for_one(draft)
    _check_entitled(draft, allowances)
    _check_new_session(draft, allowances.rules.layers_for(draft.owner, draft.group))


def check_restart(session: Session, *, returning_micros: int) -> None:
    """Refuse now what `admit` would refuse once the person's work has been stopped."""
    allowances = Allowances.for_one(session)
    allowances.funds[session.owner_id].held[session.group_id] -= returning_micros
    check_person(session, allowances)


def check_return(run: Run, allowances: Allowances) -> None:
    """Whether a parked run may have its cards back. It has kept its size, its rates and the rest of its quota."""
    session = run.session
    check_standing(session, allowances)
    _check_quotas([_gpu_quota(layer, used, run.gpu_milli) for layer, used in allowances.layers_over(session)])
    _check_funds(session, allowances, run.price.hold_micros - run.current_price.hold_micros)


def check_standing(session: Session, allowances: Allowances | None = None) -> None:
    """Whether the owner may use this group and cluster at all. Also asked while the session runs."""
    if allowances:
        _check_standing(session, is_member=(session.owner_id, session.group_id) in allowances.memberships)
    else:
        _check_standing(session, is_member=session.owner.may_work_in(session.group))


@dataclass(frozen=True)
class Quote:
    outlook: Literal["starts_now", "will_wait", "refused"]
    reason: str
    price: Price
    available_micros: int  # Of its owner's credit, what can be spent in its group.
    booked_at: datetime | None = None  # When a booking needs the place in which it would start.

    @property
    def affordable_time(self) -> timedelta | None:
        """None if it is free, or if credit would last over a year."""
        if self.available_micros >= self.price.cost_of(_LONGEST_WORTH_SAYING):
            return None
        return self.price.time_bought_by(self.available_micros)


def quote(draft: Session, fleet: Fleet | None = None) -> Quote:
    """What creating or resuming this session would do right now."""
    price, available = draft.asking_price, holdings.available_for(peek(draft.owner), draft.group_id)
    try:
        if draft._state.adding:  # A session that is only given another size has its storage already.
            storage_checks.check_new(draft)
        decision = admit(draft, fleet or Fleet.load())
    except Refusal as refusal:
        return Quote("refused", refusal.message, price, available)
    if isinstance(decision, Wait):
        return Quote("will_wait", why_waiting(draft, decision), price, available)
    if booked_at := claims.needed_at(draft, decision):
        when = format_moment(booked_at, draft.owner.zone)
        reason = f"There is room for it now, but it will have to give way to a booking at {when}."
        return Quote("starts_now", reason, price, available, booked_at)
    return Quote("starts_now", "There is room for it now.", price, available)


def _check_entitled(session: Session, allowances: Allowances) -> None:
    check_standing(session, allowances)
    if allowances.is_held_to_templates(session):
        holding.check_origin(session)
    if session.image.owner_id:
        _check_own_image(session, allowances)
    _check_catalog(session)


def _check_affordable(session: Session, allowances: Allowances) -> None:
    _check_quotas([each for pair in allowances.layers_over(session) for each in _quotas_of(session, *pair)])
    _check_funds(session, allowances, session.asking_price.hold_micros)


def _check_funds(session: Session, allowances: Allowances, needed: int) -> None:
    funds = allowances.funds[session.owner_id]
    for scope_id in allowances.budgets_over(session):
        if allowances.budget_micros[scope_id] < needed:
            # Without figures: an organization's are not for the people of one of its groups.
            whose = session.group if scope_id == session.group_id else f"the organization of {session.group}"
            raise OverBudget(
                f"Too little is left of this month's budget for {whose}. Ask an admin to raise it.", scope=scope_id
            )
    if (available := funds.available_in(session.group_id)) < needed:
        elsewhere = format_rough_credits(bound := funds.bound_elsewhere(session.group_id))
        advice = f"Your {elsewhere} from other groups pay only for work in those groups." if bound else ""
        raise InsufficientCredit(HOLD_PURPOSE, needed_micros=needed, available_micros=available, advice=advice)


def _check_standing(session: Session, *, is_member: bool) -> None:
    owner, group = session.owner, session.group
    if not owner.is_active:
        raise Forbidden("The account is disabled.")
    if group._state.adding:
        if not owner.may_get_own_group():
            if owner.working_groups().exists():
                raise Forbidden("A group of your own is made only if you have joined no other.")
            raise Forbidden("Guests cannot start sessions. Ask an admin to make you a member.")
    elif group.archived_at:
        raise Archived(group)
    elif not is_member:
        raise NoStanding(f"Only members of {group} can run sessions in it.")
    if session.cluster and not session.cluster.is_open_to(owner):
        raise NoStanding(why_closed(session.cluster))


def why_waiting(session: Session, decision: Wait | Impossible, reason: str = "") -> str:
    """Its own reason, or this one, and until when a booking is in its way."""
    reason = reason or decision.reason
    if isinstance(decision, Wait) and decision.booked_until:
        until = format_moment(decision.booked_until, session.owner.zone)
        return f"{reason} The booking that is in its way ends at {until}."
    return reason


def _why_nowhere(session: Session, fleet: Fleet) -> str:
    """If the only cluster is this machine, and that is closed to the owner."""
    is_kept_out = {cluster.is_local and not cluster.is_open_to(session.owner) for cluster in fleet.clusters.values()}
    return local_sandbox.why_members_are_kept_out() if is_kept_out == {True} else ""


def why_closed(cluster: Cluster) -> str:
    return local_sandbox.why_members_are_kept_out() or f"{cluster} is not open to you."


def _check_own_image(session: Session, allowances: Allowances) -> None:
    image = session.image
    if image.owner_id != session.owner_id:
        raise NotOffered("That image is another person's own. Choose another.")
    if image.deleted_at or not image.enabled:
        fate = "deleted" if image.deleted_at else "disabled by an admin"
        raise NotOffered(f"Your image “{image}” was {fate}. Choose another image under “Change size”.")
    own_images.check_start(image, session.owner, session.group, allowances.rules)


def _check_catalog(session: Session) -> None:
    # Of several models, one that can still be used is enough.
    offering = None if session.usable_offerings else session.offering
    for item in (offering, session.preset, session.image):
        if item and not item.enabled:
            raise NotOffered(f"The {item._meta.verbose_name} “{item}” is no longer offered.")
    if session.image.is_host_environment and session.cluster and not session.cluster.is_local:
        raise IncompatibleImage(f"The image “{session.image}” is only on gShare's own machine.")
    if offering:
        raise IncompatibleImage(
            f"The image “{session.image}” is built for CUDA {session.image.cuda_version}, "
            f"but {offering} needs {cuda.unmet_need(session.image, offering)}."
        )


def _check_new_session(session: Session, layers: list[Layer]) -> None:
    """Not asked again on resume, so that a lowered limit locks nobody out of their files."""
    layer = strictest(layers, "max_workspace_gib")
    if (cap := layer.limits.max_workspace_gib) is not None and session.workspace_gib > cap:
        raise QuotaExceeded(
            f"Your limit for a workspace is {cap} GiB, and this one asks for {session.workspace_gib} GiB. "
            f"Ask for less, or {layer.way_to_more}.",
            quota="workspace",
            set_by=layer.set_by,
            limit=f"{cap} GiB",
            requested=f"{session.workspace_gib} GiB",
        )
    if session.owner.sessions.kept().count() >= MAX_SESSIONS_PER_PERSON:
        raise LimitReached(f"A person can keep {MAX_SESSIONS_PER_PERSON} sessions. Terminate one first.")


def _quotas_of(session: Session, layer: Layer, used: Use) -> list[_Quota]:
    limits, preset = layer.limits, session.preset
    return [
        _Quota(layer, "sessions", "running sessions", limits.max_concurrent_sessions, used.sessions, 1, str),
        _gpu_quota(layer, used, session.gpu_milli),
        _Quota(layer, "cpu", "CPUs", limits.max_cpu_millis, used.cpu_millis, preset.cpu_millis, format_milli),
        _Quota(layer, "memory", "memory", limits.max_memory_mib, used.memory_mib, preset.memory_mib, format_memory),
    ]


def _gpu_quota(layer: Layer, used: Use, asked: int) -> _Quota:
    return _Quota(layer, "gpu", "GPUs", layer.limits.max_gpu_milli, used.gpu_milli, asked, format_milli)


def _check_quotas(quotas: list[_Quota]) -> None:
    """One that no pause would make room in comes first, since a job waits for the others."""
    exceeded = [(q, q.limit) for q in quotas if q.limit is not None and q.asked and q.used + q.asked > q.limit]
    if not exceeded:
        return
    quota, most = min(exceeded, key=lambda pair: pair[0].asked <= pair[1])
    limit, in_use, asked = map(quota.spell, (most, quota.used, quota.asked))
    refusal, advice = (
        (QuotaInUse, "Pause another session first") if quota.asked <= most else (QuotaExceeded, "Ask for less")
    )
    raise refusal(
        f"Your limit for {quota.noun}{quota.layer.where} is {limit}, with {in_use} in use, and this needs {asked}. "
        f"{advice}, or {quota.layer.way_to_more}.",
        quota=quota.name,
        set_by=quota.layer.set_by,
        limit=limit,
        used=in_use,
        requested=asked,
    )
