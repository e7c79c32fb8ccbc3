"""The hourly check of the books, beside other work."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from apps.credits import invariants
from apps.credits.models import Wallet
from apps.monitoring.models import LedgerCheck
from apps.monitoring.services import ledger_checks

pytestmark = pytest.mark.django_db(transaction=True)


def test_others_write_while_the_books_are_checked_and_the_check_does_not_see_it(alice, monkeypatch):
    def write():
        try:
            Wallet.objects.filter(owner=alice).update(balance_micros=1)
        finally:
            connection.close()

    def breaches_after_a_write():
        assert Wallet.objects.exists()  # The first read fixes the snapshot.
        others.submit(write).result(timeout=15)
        return breaches()

    breaches = invariants.breaches
    with ThreadPoolExecutor() as others, monkeypatch.context() as patch:
        patch.setattr(invariants, "breaches", breaches_after_a_write)
        ledger_checks.check_if_due()
    assert LedgerCheck.objects.get().breaches == 0
    assert len(list(breaches())) == 1
