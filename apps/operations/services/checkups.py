"""Running doctor in the background, for the admin's overview."""

from dataclasses import asdict

from django.utils import timezone

from apps.core.tasks import nudge
from apps.operations.doctor import rounds
from apps.operations.models import Checkup

SECONDS_FOR_A_CHECK = 12


def ask() -> None:
    nudge("run_doctor")


def run() -> None:
    began_at = timezone.now()
    findings = [asdict(check) for check in rounds.examine(seconds=SECONDS_FOR_A_CHECK, is_in_worker=True)]
    Checkup.objects.update_or_create(pk=Checkup.ONLY_ID, defaults={"checked_at": began_at, "findings": findings})
