"""Asking for credit, and answering."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.accounts.scopes import admins_of
from apps.audit import services as audit
from apps.core.amounts import credits_decimal, format_credits
from apps.core.errors import Forbidden, Refusal
from apps.core.locks import Lock, advisory_lock
from apps.credits import levels
from apps.credits.models import CreditRequest
from apps.credits.services import grants, news
from apps.credits.services.wallets import wallet_of

State = CreditRequest.State


class AlreadyAsked(Refusal):
    code = "already_asked"


class AlreadyClosed(Refusal):
    code = "already_closed"


@transaction.atomic
def ask(group: Group, amount_micros: int, *, reason: str, for_group: bool = False, actor: User) -> CreditRequest:
    group.check_not_archived()
    if for_group:
        actor.check_administers(group)
    elif not actor.may_work_in(group):
        raise Forbidden(f"Only members of {group} can ask it for credits.")
    grants.check_amount(amount_micros)
    if not reason.strip():
        raise ValidationError({"reason": "Say what the credits are for."})
    asker = {} if for_group else {"requester": actor}
    request, is_new = CreditRequest.objects.pending().get_or_create(
        {"requester": actor, "amount_micros": amount_micros, "reason": reason},
        group=group,
        for_group=for_group,
        **asker,
    )
    if not is_new:
        earlier = f"An earlier request for {format_credits(request.amount_micros)} credits is still waiting."
        raise AlreadyAsked(f"{earlier} Withdraw it to ask anew.", request=request.pk)
    after = {"amount": credits_decimal(amount_micros), "reason": reason}
    audit.record("credit_request.create", request, actor=actor, after=after)
    title = f"{request.recipient} asks for {format_credits(amount_micros)} credits"
    news.tell(levels.admins_at(request.funder), title, reason, reverse("answer_credit_request", args=[request.pk]))
    return request


@transaction.atomic
def approve(request: CreditRequest, amount_micros: int | None = None, *, note: str = "", actor: User) -> None:
    levels.check_acts_for(actor, request.funder)
    advisory_lock(Lock.FLEET)  # Paying will need it, and it comes before any row's lock.
    request = _lock_pending(request)
    if not (request.for_group or request.requester.may_work_in(request.group)):
        raise Refusal(f"{request.requester} is no longer a member of {request.group}. Decline the request.")
    granted = request.amount_micros if amount_micros is None else amount_micros
    amounts = {wallet_of(request.recipient): granted}
    request.granted_micros = granted
    grants.hand_out(wallet_of(request.funder), amounts, note=note or _entry_note(request), actor=actor)
    _close(request, State.APPROVED, "approve", note, actor)
    _tell_asker(request, f"{format_credits(granted)} credits were granted. {note}")


@transaction.atomic
def decline(request: CreditRequest, *, note: str = "", actor: User) -> None:
    levels.check_acts_for(actor, request.funder)
    _close(request := _lock_pending(request), State.DECLINED, "decline", note, actor)
    _tell_asker(request, note or "No reason was given.")


@transaction.atomic
def withdraw(request: CreditRequest, *, actor: User) -> None:
    if not (actor.administers(request.group) if request.for_group else actor == request.requester):
        raise Forbidden("Only whoever asked can withdraw a request.")
    _close(request := _lock_pending(request), State.WITHDRAWN, "withdraw", "", actor)
    page = news.page_of(request.funder or request.group)
    news.tell(
        levels.admins_at(request.funder),
        f"The request of {request.recipient} is withdrawn",
        "It needs no answer.",
        page,
    )


@transaction.atomic
def lapse(request: CreditRequest, reason: str) -> None:
    """Nobody can pay it any more."""
    _close(request := _lock_pending(request), State.DECLINED, "decline", reason, None)
    _tell_asker(request, reason)


def _lock_pending(request: CreditRequest) -> CreditRequest:
    request = CreditRequest.objects.locked().get(pk=request.pk)
    if request.state != State.PENDING:
        raise AlreadyClosed(f"This request has already been {request.state}.", state=request.state)
    return request


def _close(request: CreditRequest, state: State, verb: str, note: str, actor: User | None) -> None:
    request.state, request.note, request.closed_at = state, note, timezone.now()
    request.save(update_fields=["state", "note", "closed_at", "granted_micros"])
    after = {"state": state, "granted": credits_decimal(request.granted_micros), "note": note}
    audit.record(f"credit_request.{verb}", request, actor=actor, before={"state": State.PENDING}, after=after)


def outcome_of(request: CreditRequest) -> str:
    """Completes "The request ..."."""
    asked, granted = format_credits(request.amount_micros), format_credits(request.granted_micros)
    if request.state == State.APPROVED and request.granted_micros != request.amount_micros:
        return f"is approved with {granted} credits, in place of the {asked} asked for"
    return f"for {asked} credits is {request.state}"


def _entry_note(request: CreditRequest) -> str:
    is_as_asked = request.granted_micros == request.amount_micros
    return "As requested" if is_as_asked else f"In answer to a request for {format_credits(request.amount_micros)}"


def _tell_asker(request: CreditRequest, body: str) -> None:
    outcome = outcome_of(request)
    if request.for_group:
        news.tell(
            admins_of(request.group), f"The request of {request.group} {outcome}", body, news.page_of(request.group)
        )
    else:
        news.tell([request.requester], f"Your request to {request.group} {outcome}", body, reverse("wallet"))
