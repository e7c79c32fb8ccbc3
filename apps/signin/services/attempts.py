"""Keeping guesses slow. The counts are rows, so they hold across processes, and while Redis is away."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from django.db.models import Q
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core import secret_store
from apps.core.rate_limits import RateLimited
from apps.core.wording import counted
from apps.signin.models import Attempt

FEW_MINUTES, HOUR = timedelta(minutes=5), timedelta(hours=1)

PER_SOURCE = {FEW_MINUTES: 5, HOUR: 10}  # At one account. Less than it takes to lock the account for others.
PER_ACCOUNT = {HOUR: 20}
PER_ADDRESS = {HOUR: 1000}  # At all accounts together. Several classes can share an address.
CODES = {FEW_MINUTES: 5, HOUR: 20}
MAILS_PER_RECIPIENT = {FEW_MINUTES: 3}

Limit = tuple[Q, dict[timedelta, int]]
Proof = TypeVar("Proof")  # What a check returns: something false for a wrong guess.


@dataclass(frozen=True)
class _Guess:
    row: Attempt
    limits: Sequence[Limit]
    user: User | None
    network: str


def try_password(check: Callable[[], Proof], email: str, *, network: str, is_known_browser: bool) -> Proof:
    """Browsers in which the owner has signed in have a count of their own, which no stranger can use up.

    An address without an account is counted like any other, or the limit would tell which have one.
    """
    user = User.objects.filter(email=email.lower()).first()
    subject = _subject_of(user) if user else _digest(email.lower())
    row = Attempt(kind=Attempt.Kind.PASSWORD, subject=subject, network="" if is_known_browser else network or "?")
    limits = [(Q(subject=subject, network=row.network), PER_SOURCE)]
    if not is_known_browser:
        limits += [(Q(subject=subject) & ~Q(network=""), PER_ACCOUNT), (Q(network=row.network), PER_ADDRESS)]
    return _try(check, _Guess(row, limits, user, network))


def try_code(check: Callable[[], Proof], user: User, *, network: str) -> Proof:
    """One count for the account: only someone who is past the first step can add to it, and no reset clears it."""
    row = Attempt(kind=Attempt.Kind.CODE, subject=user.pk)
    return _try(check, _Guess(row, [(Q(subject=user.pk), CODES)], user, network))


def count_request_for_mail(network: str) -> None:
    """A stranger's sign-up or request for a reset link."""
    row = Attempt(kind=Attempt.Kind.MAIL_REQUEST, network=network)
    _take(row, [(Q(network=network), PER_ADDRESS)], "Too many requests from your network.")


def may_mail(email: str) -> bool:
    """The links that they were just sent still work, so a stranger who uses this up keeps nobody out."""
    row = Attempt(kind=Attempt.Kind.MAIL, subject=_digest(email.lower()))
    try:
        _take(row, [(Q(subject=row.subject), MAILS_PER_RECIPIENT)], "")
    except RateLimited:
        return False
    return True


def _try(check: Callable[[], Proof], guess: _Guess) -> Proof:
    """It counts as wrong until it proves right, so guesses that are sent together cannot pass the limit."""
    row = guess.row
    try:
        _take(row, guess.limits, "Too many failed login attempts.")
    except RateLimited:
        _audit("user.lock_out", guess)
        raise
    if proof := check():  # What went before from there were typos.
        Attempt.objects.filter(kind=row.kind, subject=row.subject, network=row.network).delete()
    else:
        _audit("user.fail_sign_in", guess)
    return proof


def _take(row: Attempt, limits: Sequence[Limit], reason: str) -> None:
    wait = _wait_for(row, limits)  # First without writing, so that a flood costs only reads.
    if not wait:
        Attempt.objects.filter(kind=row.kind, created_at__lte=row.created_at - HOUR).delete()
        row.save(force_insert=True)
        if wait := _wait_for(row, limits):
            row.delete()
    if wait:
        message = f"{reason} Try again in {counted(math.ceil(wait / 60), 'minute')}."
        raise RateLimited(message, retry_after_seconds=math.ceil(wait))


def _wait_for(row: Attempt, limits: Sequence[Limit]) -> float:
    """Seconds until the others leave room for it."""
    now, waits = timezone.now(), [0.0]
    others = Attempt.objects.filter(kind=row.kind).exclude(pk=row.pk).order_by("-created_at")
    for counted_rows, allowances in limits:
        for window, most in allowances.items():
            times = others.filter(counted_rows, created_at__gt=now - window).values_list("created_at", flat=True)
            waits += [(oldest + window - now).total_seconds() for oldest in times[most - 1 : most]]
    return max(waits)


def _audit(action: str, guess: _Guess) -> None:
    # What was typed for an unknown address is left out: it may be a password.
    audit.record_once_a_minute(
        action,
        actor=None,
        target=str(guess.user or "an unknown address"),
        target_id=guess.user.pk if guess.user else "",
        after={"step": guess.row.kind, "address": guess.network},
    )


def _subject_of(user: User) -> str:
    """Guesses at a password that has since been replaced count for nothing."""
    return f"{user.pk} {user.times_reset}"


def _digest(email: str) -> str:
    return secret_store.derive("attempt", email)
