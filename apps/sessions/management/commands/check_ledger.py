from typing import Any

from django.core.management import CommandError

from apps.core.management.base import ServiceCommand
from apps.core.wording import counted
from apps.credits.models import Transfer, Wallet
from apps.sessions.invariants import all_breaches
from apps.sessions.models import Run


class Command(ServiceCommand):
    help = "Verify the ledger, the holds, each run's and booking's bill, and each card's use. Exits 1 on a breach."

    def handle(self, *args: Any, **options: Any) -> None:
        if breaches := all_breaches():
            self.stdout.write("\n".join(breaches))
            raise CommandError(f"Found {counted(len(breaches), 'problem')}.")
        checked = [counted(model.objects.count(), model.__name__.lower()) for model in (Wallet, Transfer, Run)]
        self.stdout.write(f"The ledger is sound: {', '.join(checked)}.")
