"""Checking the books in the background. That reads the whole ledger, which is too much for each scrape."""

import logging
from datetime import timedelta

from django.utils import timezone

from apps.monitoring.models import LedgerCheck
from apps.sessions.invariants import all_breaches

logger = logging.getLogger(__name__)

CHECK_EVERY = timedelta(hours=1)
_MOST_LOGGED = 20


def check_if_due() -> None:
    now = timezone.now()
    LedgerCheck.objects.get_or_create(pk=LedgerCheck.ONLY_ID, defaults={"due_at": now})
    # Claimed before it is done, so that a slow check keeps one worker busy and not all of them.
    if not LedgerCheck.objects.filter(due_at__lte=now).update(due_at=now + CHECK_EVERY):
        return
    breaches = all_breaches()
    for breach in breaches[:_MOST_LOGGED]:
        logger.error("The ledger is not sound. %s", breach)
    LedgerCheck.objects.update(checked_at=now, breaches=len(breaches))
